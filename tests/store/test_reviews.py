from pytest_taubench.schema.review import Review
from pytest_taubench.schema.usage import RoleUsage
from pytest_taubench.store import layout
from pytest_taubench.store.reviews import read_reviews, save_review


def test_a_damaged_file_is_kept_beside_the_new_review(tmp_path):
    path = layout.review_path(tmp_path, None)
    path.parent.mkdir(parents=True)
    path.write_text('{"reviews": [{"model": "dear"')
    review = Review(model="m", digest="1", usage=RoleUsage(), rejection=None)
    save_review(tmp_path, None, review)
    assert read_reviews(tmp_path, None) == [review]
    assert "dear" in path.with_suffix(".damaged").read_text()
