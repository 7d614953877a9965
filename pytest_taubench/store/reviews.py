"""The reviews in a run folder."""

from pathlib import Path

from pytest_taubench._util.documents import read_json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.files import write_json
from pytest_taubench.schema.review import Review, Reviews
from pytest_taubench.schema.task import TrialKey
from pytest_taubench.store import layout
from pytest_taubench.store.errors import well_formed, writing


def read_reviews(folder: Path, trial: TrialKey | None) -> list[Review]:
    """Read a trial's, or the whole run's. A damaged file must not cost the run its reports."""
    path = layout.review_path(folder, trial)
    try:
        with well_formed(path, "reviews"):
            return Reviews.model_validate(read_json(path)).reviews if path.is_file() else []
    except Refusal:
        return []


def latest_review(folder: Path, trial: TrialKey | None) -> Review | None:
    """Find the one to show: the latest that was not rejected."""
    return next((each for each in read_reviews(folder, trial)[::-1] if not each.rejection), None)


def save_review(folder: Path, trial: TrialKey | None, review: Review) -> None:
    earlier = read_reviews(folder, trial)
    reviews = [*(each for each in earlier if each.digest != review.digest), review]
    if reviews != earlier:
        with writing(path := layout.review_path(folder, trial)):
            if path.is_file() and not earlier:  # what can be read of it was paid for
                path.replace(path.with_suffix(".damaged"))
            write_json(path, Reviews(reviews=reviews).model_dump())
