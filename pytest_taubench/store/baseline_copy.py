"""A run's copy of its baseline's outcomes, so that it can be gated where the original is not."""

from pathlib import Path

from pytest_taubench._util.documents import read_json
from pytest_taubench._util.files import write_json
from pytest_taubench.store import layout
from pytest_taubench.store.errors import reading
from pytest_taubench.store.formats.folder import prompt_texts_in
from pytest_taubench.store.formats.outcomes import Outcomes
from pytest_taubench.store.load import archive_at
from pytest_taubench.store.run import Run
from pytest_taubench.store.writer import RunWriter


class _Copy(Outcomes):
    source: str
    conversations: str | None = None  # the absolute path of the run that holds them


def save_baseline_copy(run: RunWriter, baseline: Run) -> None:
    copied = _Copy.of(baseline, source=baseline.source, conversations=str(baseline.path))
    write_json(run.path / layout.BASELINE_COPY, copied.model_dump())
    run.save_prompts(baseline.used_prompts())


def read_baseline_copy(folder: Path) -> Run:
    path = folder / layout.BASELINE_COPY
    with reading(path, "a baseline"):
        copied = _Copy.model_validate(read_json(path))
        original = Path(copied.conversations or copied.source)
        archive = archive_at(original, copied.source, copied.created)
        baseline = copied.as_run(copied.source, original, archive)
    baseline.prompts = prompt_texts_in(folder, {n for each in copied.trials for n in each.prompts})
    return baseline
