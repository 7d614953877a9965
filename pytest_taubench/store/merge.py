"""Joining the shards of one run into one run folder."""

from collections import Counter
from collections.abc import Iterable, Iterator

from pytest_taubench._util.errors import Refusal
from pytest_taubench.schema.definition import Definitions
from pytest_taubench.schema.manifest import Manifest, Shortcuts, StopReason
from pytest_taubench.schema.roles import role_key
from pytest_taubench.schema.servers import join_servers
from pytest_taubench.schema.usage import sum_usage
from pytest_taubench.store import layout
from pytest_taubench.store.conditions import Conditions, differences, identity
from pytest_taubench.store.formats.folder import text_in
from pytest_taubench.store.reviews import read_reviews, save_review
from pytest_taubench.store.run import Run
from pytest_taubench.store.writer import RunWriter


def merged_manifest(shards: list[Run]) -> Manifest:
    """Make the whole run's manifest, or refuse missing, overlapping or mismatched shards."""
    _require_one_run(shards)
    manifests = [shard.manifest for shard in shards]
    _require_each_once(manifests)
    merged = manifests[0].model_copy(deep=True)
    merged.config.shard = merged.arguments = None
    merged.config.tag = _agreed_tags(manifests)
    plan = [entry for each in manifests for entry in each.plan]
    merged.plan = sorted(plan, key=lambda entry: (entry.position, entry.trial))
    for each in manifests:
        if not merged.engine.fingerprint:
            merged.engine = each.engine.with_unknown_keys_of(merged.engine)
        for domain, details in each.dataset.own_domain_details.items():
            whole = merged.dataset.own_domain_details.setdefault(domain, details)
            whole.end_states = whole.end_states | details.end_states
    merged.shortcuts = _merged_shortcuts([each.shortcuts for each in manifests if each.shortcuts])
    merged.servers = join_servers(each.servers for each in manifests)
    merged.other_usage = sum_usage(each.other_usage for each in manifests)
    reused = [each.reused for each in manifests if each.reused is not None]
    merged.reused = sum(reused) if reused else None
    merged.set_stop(next(filter(None, (each.stop for each in manifests)), None))
    merged.picked_by = next(filter(None, (each.picked_by for each in manifests)), None)
    merged.grown_from = _sizes_at_each_look(manifests)
    merged.failed_hook = next(filter(None, (each.failed_hook for each in manifests)), None)
    merged.other_failures = sum(each.other_failures for each in manifests)
    for name in ("subset", "notices", "unrun_tests", "failed_tests", "failed_teardowns", "crashed"):
        setattr(merged, name, _union(getattr(each, name) for each in manifests))
    merged.notices += _other_addresses(manifests)
    merged.has_checks = any(each.has_checks for each in manifests) or merged.has_checks
    if not all(each.crashed_at_first for each in manifests):  # so the agent did work elsewhere
        merged.crashed = _union([merged.crashed, *(each.crashed_at_first for each in manifests)])
    merged.agent_changes = _union(each.agent_changes for each in manifests)
    merged.changed_prompt = next(filter(None, (each.changed_prompt for each in manifests)), None)
    return merged


def copy_shards(shards: list[Run], merged: RunWriter) -> None:
    definitions: Definitions = {}
    for shard in shards:  # a damaged file must be found before the folder is begun
        definitions |= shard.definitions()
        shard.require_conversations()
        for trial in shard.plan:
            shard.conversation(trial)
    stop = merged.manifest.stop
    merged.manifest.set_stop(StopReason("killed", "the merge did not finish"))
    merged.create(definitions)
    merged.manifest.set_stop(stop)
    for shard in shards:
        merged.save_prompts(shard.used_prompts())
        for trial in shard.plan:
            if conversation := shard.conversation(trial):
                merged.save_conversation(trial, conversation)
            if (output := text_in(layout.agent_output_path(shard.path, trial))) is not None:
                merged.save_agent_output(trial, output)
            for review in read_reviews(shard.path, trial):
                save_review(merged.path, trial, review)
            if record := shard.whole_record(trial):
                if merged.manifest.has_checks and shard.manifest.has_checks is False:
                    record.checks_pending = record.is_measured  # until the whole is resumed
                merged.save_record(record)


def _require_one_run(shards: list[Run]) -> None:
    traits: Conditions = {}  # of all so far, since one shard may not state some
    for shard in shards:
        if not shard.manifest.config.shard:
            raise Refusal(f"{shard.path} is not a shard: it ran without --taubench-shard.")
        if found := differences(traits, _traits(shard.manifest)):
            raise Refusal(f"{shard.path} is not of {shards[0].path}'s run: {'; '.join(found)}.")
        traits |= _traits(shard.manifest)


def _require_each_once(manifests: list[Manifest]) -> None:
    total = _shard_count(manifests[0])
    given = Counter(each.config.shard for each in manifests)
    if twice := [name for name, times in given.items() if times > 1]:
        raise Refusal(f"shards overlap: {twice[0]} is given twice. Give each once.")
    names = [f"{part}/{total}" for part in range(1, total + 1)]
    if absent := [name for name in names if name not in given]:
        raise Refusal(f"shard {', '.join(absent[:10])} is missing. Give all {total} run folders.")
    trials = [entry.key for each in manifests for entry in each.plan]
    if len(set(trials)) < len(trials):
        raise Refusal("shards overlap: two of them hold the same trial.")


def _shard_count(manifest: Manifest) -> int:
    return int((manifest.config.shard or "1/1").partition("/")[2])


def _traits(manifest: Manifest) -> Conditions:
    traits = identity(manifest)
    if manifest.all_shards_digest:
        traits["task_content"] = manifest.all_shards_digest
    if manifest.agent_digest:
        traits["agent_source"] = manifest.agent_digest
    for name, digest in (manifest.agent_files or {}).items():
        traits[f"agent_file:{name}"] = digest
    return traits | {"shards": _shard_count(manifest), "pytest_filters": manifest.pytest_filters}


def _other_addresses(manifests: list[Manifest]) -> Iterator[str]:
    """Note different addresses of a model, of which each machine may serve its own copy."""
    for role in manifests[0].config.models:
        shards: dict[str, list[str]] = {}
        for each in manifests:
            if (model := each.config.models[role]) and (place := model.base_url or model.provider):
                shards.setdefault(place, []).append(str(each.config.shard))
        if len(shards) > 1:
            places = (f"{place} (shard {', '.join(names)})" for place, names in shards.items())
            listed = " and ".join(places)
            yield f"the shards asked {role_key(role)} at different addresses: {listed}."


def _agreed_tags(manifests: list[Manifest]) -> dict[str, str]:
    """Keep the tags on which the shards agree. One such as a machine's says nothing of all."""
    tags = {key: value for each in manifests for key, value in each.config.tag.items()}
    return {
        key: value
        for key, value in tags.items()
        if all(each.config.tag.get(key, value) == value for each in manifests)
    }


def _merged_shortcuts(known: list[Shortcuts]) -> Shortcuts | None:
    """Join the shortcuts. One counts as applied only if no shard did without it."""
    if not known:
        return None
    not_applied = {name: why for each in known for name, why in each.not_applied.items()}
    applied = dict.fromkeys(name for each in known for name in each.applied)
    return Shortcuts(applied=[n for n in applied if n not in not_applied], not_applied=not_applied)


def _sizes_at_each_look(manifests: list[Manifest]) -> list[int]:
    """List the whole run's earlier sizes, taking the shards to have grown together."""
    looks = max(len(each.grown_from) for each in manifests)
    sizes = [[*each.grown_from, *[len(each.plan)] * looks] for each in manifests]
    return [sum(each[look] for each in sizes) for look in range(looks)]


def _union(lists: Iterable[list[str]]) -> list[str]:
    return list(dict.fromkeys(text for texts in lists for text in texts))
