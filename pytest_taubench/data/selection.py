"""From the settings to the tasks that they ask for."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from pytest_taubench._util.documents import Json, short_digest
from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench.config.settings import Settings
from pytest_taubench.data.digests import task_digests
from pytest_taubench.data.shuffle import sampled
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.domain import STANDARD_DOMAINS, Domain, domain_named
from pytest_taubench.schema.task import Task


@dataclass(frozen=True)
class Selection:
    tasks: list[Task]
    definitions: Definitions  # of `tasks`
    available: list[Task]  # one trial of everything in the chosen domains and split
    unsharded: list[Task]  # one trial of each task that any shard plays
    all_shards_digest: str | None  # of those tasks' content, if this is a shard

    @property
    def domains(self) -> list[Domain]:
        return list(map(domain_named, self.domain_names))

    @property
    def domain_names(self) -> list[str]:
        return list(dict.fromkeys(task.domain for task in self.unsharded))

    def definition(self, task: Task) -> Json:
        return self.definitions[task.key]


def named_in_category(settings: Settings) -> list[str]:
    """List the category's domains, with `all` spelt out."""
    in_all = [
        domain.name
        for domain in STANDARD_DOMAINS.values()
        if (domain.has_solo_mode if settings.solo_mode else domain.is_on_leaderboard)
    ]
    names = (each for name in settings.category for each in (in_all if name == "all" else [name]))
    return list(dict.fromkeys(names))


def choose_domains(
    settings: Settings, standard: list[str], registered: Callable[[], list[str]]
) -> list[Domain]:
    """Find the category's domains. `registered` imports the engine, so it is asked last."""
    chosen = named_in_category(settings)
    for name in chosen:
        if domain_named(name).has_knowledge_base and name not in standard:
            rest = ",".join(each for each in chosen if each != name)
            raise Refusal(
                f"this engine has no {name}, which needs tau2 1.0.1 (see "
                "docs/reference/engines.md)."
                + (f" For the rest, give --taubench-category={rest}" if rest else "")
            )
    spelled = {name: name for name in standard}
    if not spelled.keys() >= set(chosen):
        spelled = {name.lower(): name for name in registered()}
    with_solo_mode = [name for name, each in STANDARD_DOMAINS.items() if each.has_solo_mode]
    for name in chosen:
        if name not in spelled:
            raise unknown("category", name, ["all", *spelled])
        if settings.solo_mode and name not in with_solo_mode:
            raise Refusal(f"{name} has no solo mode. Use it with {' or '.join(with_solo_mode)}.")
    return [domain_named(spelled[name]) for name in chosen]


def select(settings: Settings, definitions: Definitions, trials: list[Task]) -> Selection:
    """Narrow `trials`, all that could be played, by the given tasks, limit, sample and shard."""
    available = list(dict.fromkeys(Task(task.domain, task.task_id) for task in trials))
    _require_whole_tasks(settings.sample_ids or (), available)
    chosen = named(available, settings.sample_ids) if settings.sample_ids else available
    by_domain: dict[str, list[Task]] = {}
    for task in chosen:
        by_domain.setdefault(task.domain, []).append(task)
    chosen = []
    for tasks in by_domain.values():
        first = tasks[: settings.limit]
        chosen += sampled(first, settings.sample, settings.seed) if settings.sample else first
    if not chosen:
        raise Refusal(f"split {settings.task_split!r} has no tasks, so nothing would be measured.")
    unsharded, all_shards_digest = chosen, None
    if settings.shard:
        part, total = settings.shard.part, settings.shard.total
        if total > len(chosen):
            raise Refusal(f"{total} shards are more than the {len(chosen)} tasks. Use fewer.")
        contents = [task_digests(definitions[task.key])._asdict() for task in chosen]
        all_shards_digest = short_digest(contents)
        chosen = chosen[part - 1 :: total]
    kept = {task.key: definitions[task.key] for task in chosen}
    tasks = [task for task in trials if task.key in kept]
    if len({task.name for task in tasks}) < len(tasks):
        raise Refusal("two tasks have the same short id. Rename one of them.")
    return Selection(tasks, kept, available, unsharded, all_shards_digest)


def _require_whole_tasks(names: tuple[str, ...], tasks: list[Task]) -> None:
    own_ids = {task.task_id for task in tasks} if names else ()
    for part in (part for name in names if name not in own_ids for part in name.split()):
        if part not in own_ids and (trial := bare_test_id(part)) != task_name_in(part):
            raise Refusal(
                f"--taubench-task picks whole tasks, and {trial} is one trial. To play only it, "
                f"give pytest 'taubench::test_task[{trial}]' and enough --taubench-trials."
            )


def named(tasks: list[Task], names: tuple[str, ...]) -> list[Task]:
    """The tasks that answer to any of these ids. An id that matches none is refused."""
    aliases = dict.fromkeys(alias for task in tasks for alias in task.aliases)
    wanted = set()
    for name in names:
        for part in [name] if name in aliases else name.split():
            wanted.add(part if part in aliases else task_name_in(part))
    if strange := wanted - aliases.keys():
        raise Refusal(
            f"{unknown('task', min(strange), aliases)} "
            "It may be in another split; `taubench tasks` lists each."
        )
    return [task for task in tasks if not wanted.isdisjoint(task.aliases)]


def bare_test_id(given: str) -> str:
    """Such as retail-19-trial1, also from the form in which pytest prints it."""
    inside = re.fullmatch(r"(?:.*::)?\w+\[(.*)\]", given)
    return inside[1] if inside else given


def task_name_in(given: str) -> str:
    return re.sub(r"-trial\d+$", "", bare_test_id(given))
