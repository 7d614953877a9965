"""Adding trials or tasks to a stored run."""

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.manifest import Manifest
from pytest_taubench.schema.task import BANKING

_CHOICE_OF_TRIALS = ("category", "task_split", "sample_ids", "limit", "sample", "trials", "tasks")
_MODELS_OF_BANKING = ("embedding_model.", "reranker_model.")


def grows(stored: Manifest, fresh: Manifest) -> bool:
    return {entry.task for entry in stored.plan} < {entry.task for entry in fresh.plan}


def kept_while_growing(identity: Json, stored: Manifest) -> Json:
    """The part of a stored run's identity that a larger run must share."""
    kept = {key: value for key, value in identity.items() if key not in _CHOICE_OF_TRIALS}
    if BANKING in stored.dataset.parts:
        return kept
    return {key: value for key, value in kept.items() if not key.startswith(_MODELS_OF_BANKING)}


def grow(stored: Manifest, fresh: Manifest) -> None:
    stored.grown_from.append(len(stored.plan))
    earlier = {entry.task: entry for entry in stored.plan}
    stored.plan = [
        entry.with_unknown_keys_of(earlier.get(entry.task, entry)) for entry in fresh.plan
    ]
    stored.whole_digest, stored.all_shards_digest = fresh.whole_digest, fresh.all_shards_digest
    stored.subset, stored.pytest_filters = fresh.subset, fresh.pytest_filters
    stored.split_sizes, stored.source_gap = fresh.split_sizes, fresh.source_gap
    stored.order = fresh.order
