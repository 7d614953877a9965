"""Reading tau2's results, as one file or in 1.0.1's directory format."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import Json, read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.options import MAX_TRIALS
from pytest_taubench.data.catalogue import checked
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.manifest import Participants, agent_kind
from pytest_taubench.schema.run_config import ModelConfig, PlayConfig
from pytest_taubench.schema.simulation import valid_simulation
from pytest_taubench.schema.task import Task, TaskKey
from pytest_taubench.store.errors import well_formed
from pytest_taubench.store.replay_source import ReplaySource
from pytest_taubench.store.tau2_export import ExportNote


def parse_tau2_results(results: Any, path: Path) -> ReplaySource:
    with well_formed(path, "tau2's results"):
        info = results["info"]
        domain = info["environment_info"]["domain_name"]
        definitions = {
            TaskKey(domain, task["id"]): task for task in checked(results["tasks"], path)
        }
        simulations = _simulations(results, domain, definitions, path)
        if not simulations or not isinstance(domain, str):
            raise ValueError("it holds no simulations")
        tasks = _meant_trials(definitions, simulations, int(info.get("num_trials") or 1))
        names = Participants(
            agent=_class_name(info["agent_info"]), user=_class_name(info["user_info"])
        )
        note = ExportNote.model_validate(results.get("taubench") or {})
        config = _config(info)
    gap = f"holds only {len(simulations)} of {len(tasks)} trials"
    return ReplaySource(
        tasks=tasks,
        never_stored=frozenset(tasks) - simulations.keys(),
        definitions=definitions,
        simulation=simulations.get,
        config=config,
        task_split=None,
        agent=agent_kind(names.agent),
        participants=names,
        engine=note.engine,
        created=str(results["timestamp"]) if results.get("timestamp") else None,
        subset=[f"the {len(definitions)} tasks of {path.name}", *note.picked_by],
        gap=gap if len(simulations) < len(tasks) else note.gap,
        stopped_early=note.stopped_early,
        crashed=note.crashed,
    )


def _simulations(
    results: Json, domain: str, definitions: Definitions, path: Path
) -> dict[Task, Json]:
    simulations: dict[Task, Json] = {}
    for simulation in results.get("simulations") or _from_directory(results, path):
        task = Task(domain, str(simulation["task_id"]), simulation.get("trial") or 0)
        _check(task, simulation, definitions, path)
        if task in simulations:
            raise Refusal(f"{path} holds trial {task.trial} of {task.task_name} twice.")
        simulations[task] = simulation
    return simulations


def _meant_trials(definitions: Definitions, held: Iterable[Task], trials: int) -> list[Task]:
    """tau2 leaves out the simulations that it lost. Here they stay in the denominator."""
    if trials > MAX_TRIALS:
        raise ValueError(f"its num_trials is over the limit of {MAX_TRIALS}")
    numbers: dict[TaskKey, set[int]] = {key: set() for key in definitions}
    for task in held:
        numbers[task.key].add(task.trial)
    meant = []
    for key, present in numbers.items():
        absent = [number for number in range(trials) if number not in present]
        absent = absent[: max(0, trials - len(present))]
        meant += [Task(*key, number) for number in sorted([*present, *absent])]
    return meant


def _from_directory(results: Json, path: Path) -> list[Any]:
    files = sorted((path.parent / "simulations").glob("*.json"))
    indexed = {entry["id"] for entry in results.get("simulation_index") or []}
    if absent := indexed - {file.stem for file in files}:
        raise Refusal(f"{path} lists simulations/{min(absent)}.json, which is missing.")
    return [read_json(file) for file in files]


def _check(task: Task, simulation: Json, definitions: Definitions, path: Path) -> None:
    if type(task.trial) is not int or not 0 <= task.trial < MAX_TRIALS:
        raise Refusal(f"{path}: a trial must be a number from 0 to {MAX_TRIALS - 1}.")
    if task.key not in definitions:
        raise ValueError(f"task {task.task_id!r} has a simulation but no definition")
    if simulation.get("ticks"):
        raise Refusal(f"{path} holds voice simulations. Only text mode is supported.")
    reward = (simulation.get("reward_info") or {}).get("reward", 0)
    if type(reward) not in (int, float):
        raise ValueError("a reward is not a number")
    valid_simulation(simulation)


def _class_name(participant: Json) -> str:
    return str(participant.get("implementation") or "user_simulator")


def _config(info: Json) -> PlayConfig:
    solo = "solo" in info["agent_info"]["implementation"]
    simulator = info["user_info"].get("llm")
    return PlayConfig(
        max_steps=int(info["max_steps"]),
        max_errors=int(info["max_errors"]),
        solo_mode=solo,
        seed=info.get("seed"),
        model=ModelConfig(id=str(info["agent_info"].get("llm") or "unknown")),
        user_model=ModelConfig(id=str(simulator)) if simulator and not solo else None,
        retrieval_variant=info.get("retrieval_config") or None,
    )
