import shutil

import pytest

from tests.support.shared import ROOT, read


@pytest.mark.parametrize("stored", sorted(ROOT.glob("tests/stored/*")), ids=lambda path: path.name)
def test_a_run_of_each_released_format_opens_whole(run, taubench, pytester, stored):
    before = read(stored / "summary.json")
    outcome = taubench("report", stored, "--html=page.html", report=pytester.path / "report.json")
    assert outcome.summary.items() >= before["summary"].items()
    assert outcome.ours["gate"].items() >= before["gate"].items()
    shutil.copytree(ROOT / "conftest_examples/own_domain", pytester.path, dirs_exist_ok=True)
    replayed = run(replay=str(stored), category=None, judge_model=None, apart=True)
    assert replayed.counts() == outcome.counts()
