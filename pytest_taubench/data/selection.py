"""From the settings to the domains and trials that they ask for, and the order of those."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pytest_taubench._util.documents import Json, digest, short_digest
from pytest_taubench._util.errors import Refusal, unknown
from pytest_taubench._util.text import some_of
from pytest_taubench.config.settings import Settings
from pytest_taubench.data.digests import task_digests
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.domain import STANDARD_DOMAINS, Domain, domain_named
from pytest_taubench.schema.manifest import RandomOrder
from pytest_taubench.schema.task import TrialKey


@dataclass(frozen=True)
class Selection:
    trials: list[TrialKey]
    definitions: Definitions  # of their tasks
    available: list[TrialKey]  # one trial of everything in the chosen domains and split
    unsharded: list[TrialKey]  # one trial of each task that any shard plays
    all_shards_digest: str | None  # of those tasks' content, if this is a shard

    @property
    def domains(self) -> list[Domain]:
        return list(map(domain_named, self.domain_names))

    @property
    def domain_names(self) -> list[str]:
        return list(dict.fromkeys(trial.domain for trial in self.unsharded))

    def definition(self, trial: TrialKey) -> Json:
        return self.definitions[trial.task]

    def definitions_in(self, domain: Domain) -> list[Json]:
        return [task for key, task in self.definitions.items() if key.domain == domain.name]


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


def select(settings: Settings, definitions: Definitions, trials: list[TrialKey]) -> Selection:
    """Narrow `trials`, all that could be played, by the given tasks, limit, sample and shard."""
    available = list(dict.fromkeys(TrialKey(trial.domain, trial.task_id) for trial in trials))
    _require_whole_tasks(settings.sample_ids or (), available)
    chosen = named(available, settings.sample_ids) if settings.sample_ids else available
    by_domain: dict[str, list[TrialKey]] = {}
    for trial in chosen:
        by_domain.setdefault(trial.domain, []).append(trial)
    chosen = []
    for of_domain in by_domain.values():
        first = of_domain[: settings.limit]
        chosen += sampled(first, settings.sample, settings.seed) if settings.sample else first
    if not chosen:
        raise Refusal(f"split {settings.task_split!r} has no tasks, so nothing would be measured.")
    unsharded, all_shards_digest = chosen, None
    if settings.shard:
        part, total = settings.shard.part, settings.shard.total
        if total > len(chosen):
            raise Refusal(f"{total} shards are more than the {len(chosen)} tasks. Use fewer.")
        contents = [task_digests(definitions[trial.task])._asdict() for trial in chosen]
        all_shards_digest = short_digest(contents)
        chosen = chosen[part - 1 :: total]
    kept = {trial.task: definitions[trial.task] for trial in chosen}
    planned = [trial for trial in trials if trial.task in kept]
    if len({trial.name for trial in planned}) < len(planned):
        raise Refusal("two tasks have the same short id. Rename one of them.")
    return Selection(planned, kept, available, unsharded, all_shards_digest)


def _require_whole_tasks(names: tuple[str, ...], trials: list[TrialKey]) -> None:
    own_ids = {trial.task_id for trial in trials} if names else ()
    for part in (part for name in names if name not in own_ids for part in name.split()):
        if part not in own_ids and (test_id := bare_test_id(part)) != task_name_in(part):
            raise Refusal(
                f"--taubench-task picks whole tasks, and {test_id} is one trial. To play only it, "
                f"give pytest 'taubench::test_task[{test_id}]' and enough --taubench-trials."
            )


def named(trials: list[TrialKey], names: tuple[str, ...]) -> list[TrialKey]:
    """Pick the tasks that answer to any of these ids. Refuse an id that matches none."""
    aliases = dict.fromkeys(alias for trial in trials for alias in trial.aliases)
    wanted = set()
    for name in names:
        for part in [name] if name in aliases else name.split():
            wanted.add(part if part in aliases else task_name_in(part))
    if strange := wanted - aliases.keys():
        raise Refusal(
            f"{unknown('task', min(strange), aliases)} "
            "It may be in another split; `taubench tasks` lists each."
        )
    return [trial for trial in trials if not wanted.isdisjoint(trial.aliases)]


def failures_named(failures: list[TrialKey], names: Iterable[str], source: str) -> list[TrialKey]:
    """Pick among a run's failures, by their own test ids or by any id of their task."""
    picked: set[TrialKey] = set()
    for name in map(bare_test_id, names):
        found = {trial for trial in failures if name == trial.name or name in trial.aliases}
        if not found:
            listed = some_of([trial.name for trial in failures], 10) or "none"
            raise Refusal(f"{name} is no failure of {source}. Give one of those: {listed}.")
        picked |= found
    return [trial for trial in failures if trial in picked]


def bare_test_id(given: str) -> str:
    """Return a test id such as retail-19-trial1, without what pytest prints around it."""
    inside = re.fullmatch(r"(?:.*::)?\w+\[(.*)\]", given)
    return inside[1] if inside else given


def task_name_in(given: str) -> str:
    return re.sub(r"-trial\d+$", "", bare_test_id(given))


def sampled(trials: list[TrialKey], size: int, seed: int) -> list[TrialKey]:
    """Draw a sample, in the given order. It holds every smaller one, so that a run can grow."""
    drawn = set(sorted(trials, key=lambda trial: digest(["sample", seed, *trial.task]))[:size])
    return [trial for trial in trials if trial in drawn]


def shuffled(trials: list[TrialKey], order: RandomOrder) -> list[TrialKey]:
    def place(trial: TrialKey) -> tuple[str, int]:
        number = None if order.by_task else trial.trial
        return digest(["order", order.seed, *trial.task, number]), trial.trial

    return sorted(trials, key=place)
