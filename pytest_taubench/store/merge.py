"""Joining the shards of one run into one run folder."""

from collections import Counter
from pathlib import Path

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench.schema.task import Task
from pytest_taubench.store.conditions import differences, identity
from pytest_taubench.store.folder import Run
from pytest_taubench.store.record_json import add_usage


def merged_manifest(shards: list[Run]) -> Json:
    """The manifest of the whole run. Refuses missing, overlapping or mismatched shards."""
    first = shards[0]
    traits: Json = {}  # of all so far, since a shard of release 0.1 lacks some
    for shard in shards:
        if not shard.config["shard"]:
            raise Refusal(f"{shard.folder} is not a shard: it ran without --taubench-shard.")
        if found := differences(traits, _traits(shard)):
            raise Refusal(f"{shard.folder} is not of {first.folder}'s run: {'; '.join(found)}.")
        traits |= _traits(shard)
    total = traits["shards"]
    given = Counter(shard.config["shard"] for shard in shards)
    if twice := [name for name, times in given.items() if times > 1]:
        raise Refusal(f"shards overlap: {twice[0]} is given twice. Give each once.")
    if absent := [name for n in range(1, total + 1) if (name := f"{n}/{total}") not in given]:
        raise Refusal(f"shard {', '.join(absent[:10])} is missing. Give all {total} run folders.")
    plan = [entry for shard in shards for entry in shard.manifest["plan"]]
    if len(set(map(Task.of, plan))) < len(plan):
        raise Refusal("shards overlap: two of them hold the same trial.")
    other: Json = {}
    for shard in shards:
        add_usage(other, shard.manifest["other_usage"])
    manifests = [shard.manifest for shard in shards]
    return first.manifest | {
        "config": first.config | {"shard": None},
        "plan": sorted(plan, key=lambda entry: (entry["position"], entry["trial"])),
        "engine": {key: value for each in manifests for key, value in each["engine"].items()},
        "other_usage": other,
        "stopped": next(filter(None, (each["stopped"] for each in manifests)), None),
        "other_failures": sum(each["other_failures"] for each in manifests),
        **{
            key: list(dict.fromkeys(text for each in manifests for text in each[key]))
            for key in ("subset", "notices", "failed_tests")
        },
    }


def copy_shards(shards: list[Run], folder: Path, manifest: Json) -> Run:
    merged = Run(folder.absolute(), manifest)
    definitions = {key: task for shard in shards for key, task in shard.definitions().items()}
    for shard in shards:  # a damaged file must be found before the folder is begun
        shard.require_conversations()
        for task in shard.plan:
            shard.simulation(task)
    for shard in shards:
        for task in shard.plan:
            if simulation := shard.simulation(task):
                merged.save_simulation(task, simulation)
            if record := shard.record(task):
                merged.save_record(record)
    merged.create(definitions)
    return merged


def _traits(shard: Run) -> Json:
    total = int(shard.config["shard"].partition("/")[2])
    # Release 0.1 stored neither digest.
    digests = {
        "the tasks' content": shard.manifest.get("all_shards_digest"),
        "your own agent's source": shard.manifest.get("agent_digest"),
    }
    return {
        **identity(shard.manifest),
        **{name: digest for name, digest in digests.items() if digest},
        "shards": total,
        "the selection": shard.manifest["pytest_filters"],
    }
