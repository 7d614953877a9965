"""Conversations that were stored earlier: our run folders, and tau2's results in any format."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import Json, read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.options import MAX_TRIALS
from pytest_taubench.data.catalogue import checked
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.roles import AgentKind
from pytest_taubench.schema.task import Task
from pytest_taubench.store.conditions import OUR_AGENTS, participants
from pytest_taubench.store.folder import MANIFEST, Run, is_run_folder, valid_simulation, well_formed


@dataclass(frozen=True)
class Stored:
    tasks: list[Task]
    never_stored: frozenset[Task]  # those of `tasks` that tau2's results should hold, and lack
    definitions: Definitions
    simulation: Callable[[Task], Json | None]
    config: Json  # under our config keys, as far as the source says
    agent: AgentKind
    participants: dict[str, str]  # tau2's names for the agent and the simulator
    engine: Json | None
    subset: list[str]
    gap: str | None  # why this is less than the run that was meant, if it is


def read_stored(path: Path) -> Stored:
    folder = path.parent if path.name == MANIFEST else path
    if is_run_folder(folder):
        run = Run.open(folder)
        run.require_conversations()
        manifest = run.manifest
        return Stored(
            tasks=run.plan,
            never_stored=frozenset(run.never_stored),
            definitions=run.definitions(),
            simulation=run.simulation,
            config=run.config,
            agent=manifest["agent"],
            participants=participants(manifest),
            engine=manifest["engine"],
            subset=manifest["subset"],
            gap=_gap(run),
        )
    if path.is_dir() and not (path / "results.json").is_file():
        raise Refusal(
            f"{path} holds neither our {MANIFEST} nor tau2's results.json. "
            "Give a run folder, or a results file."
        )
    path = path / "results.json" if path.is_dir() else path
    return parse_tau2_results(read_json(path), path)


def _gap(run: Run) -> str | None:
    if (shard := run.config["shard"]) not in (None, "1/1"):
        return f"is only shard {shard}"
    held = sum(task in run.records or run.path("simulations", task).exists() for task in run.plan)
    if held < len(run.plan):
        return f"holds only {held} of {len(run.plan)} simulations"
    return str(gap) if (gap := run.manifest["source_gap"]) else None


def parse_tau2_results(results: Any, path: Path) -> Stored:
    with well_formed(path, "tau2's results"):
        info = results["info"]
        domain = info["environment_info"]["domain_name"]
        definitions = {(domain, task["id"]): task for task in checked(results["tasks"], path)}
        simulations: dict[Task, Json] = {}
        for simulation in results.get("simulations") or _from_directory(results, path):
            task = Task(domain, str(simulation["task_id"]), simulation.get("trial") or 0)
            _check(task, simulation, definitions, path)
            if simulations.setdefault(task, simulation) is not simulation:
                raise Refusal(f"{path} holds trial {task.trial} of {task.task_name} twice.")
        if not simulations or not isinstance(domain, str):
            raise ValueError("it holds no simulations")
        tasks = _meant_trials(definitions, simulations, int(info.get("num_trials") or 1))
        held = f"holds only {len(simulations)} of {len(tasks)} simulations"
        labels = {
            side: str(info[f"{side}_info"].get("implementation") or "user_simulator")
            for side in ("agent", "user")
        }
        ours = results.get("taubench") or {}  # in a file that we exported
        return Stored(
            tasks=tasks,
            never_stored=frozenset(tasks) - simulations.keys(),
            definitions=definitions,
            simulation=simulations.get,
            config=_config(info),
            agent=OUR_AGENTS.get(labels["agent"].removesuffix("_solo"), "model"),
            participants=labels,
            engine=ours.get("engine"),
            subset=[f"the {len(definitions)} tasks of {path.name}", *ours.get("picked_by", ())],
            gap=held if len(simulations) < len(tasks) else None,
        )


def _meant_trials(definitions: Definitions, held: Iterable[Task], trials: int) -> list[Task]:
    """tau2 leaves out the simulations that it lost. Here they stay in the denominator."""
    if trials > MAX_TRIALS:
        raise ValueError(f"its num_trials is over the limit of {MAX_TRIALS}")
    numbers: dict[tuple[str, str], set[int]] = {key: set() for key in definitions}
    for task in held:
        numbers[task.domain, task.task_id].add(task.trial)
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
    if (task.domain, task.task_id) not in definitions:
        raise ValueError(f"task {task.task_id!r} has a simulation but no definition")
    if simulation.get("ticks"):
        raise Refusal(f"{path} holds voice simulations. Only text mode is supported.")
    reward = (simulation.get("reward_info") or {}).get("reward", 0)
    if type(reward) not in (int, float):
        raise ValueError("a reward is not a number")
    valid_simulation(simulation)


def _config(info: Json) -> Json:
    solo = "solo" in info["agent_info"]["implementation"]
    simulator = info["user_info"].get("llm")
    config = {
        "max_steps": int(info["max_steps"]),
        "max_errors": int(info["max_errors"]),
        "solo_mode": solo,
        "seed": info.get("seed"),
        "model": {"id": str(info["agent_info"].get("llm") or "unknown")},
        "user_model": {"id": str(simulator)} if simulator and not solo else None,
    }
    if variant := info.get("retrieval_config"):
        config["retrieval_variant"] = variant
    return config
