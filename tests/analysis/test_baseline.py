import pytest

from pytest_taubench._util.errors import Refusal
from pytest_taubench.analysis.baseline import require_fit
from pytest_taubench.config.settings import Gates
from tests.support.runs import run_of
from tests.support.scenes import IDLE, unmet
from tests.support.shared import read, write


def test_a_drop_is_red_against_a_baseline_in_each_form(run, taubench):
    strong = run(task="0")
    weak = run(task="0", model=run.model("agent-idle"), baseline=str(strong.folder))
    forms = (strong.report_path, strong.folder / "tau2-results/retail.json")
    again = [taubench("compare", each, weak.folder, report=f"of-{each.name}") for each in forms]
    for outcome in (weak, *again):
        broke = [task["name"] for task in outcome.ours["comparison"]["broke"]]
        assert (outcome.status, unmet(outcome), broke) == (1, ["baseline"], ["retail-0"])


def test_an_unlike_baseline_is_refused_before_spending(run, server):
    (run.copy_of_data("retail") / "tau2/domains/retail/policy.md").write_text("Be kind.")
    changes = {
        "user_model.id": {"user_model": "other-user"},
        "judge_model.id": {"judge_model": "other"},
        "max_errors": {"max_errors": 3},
        "data (retail)": {"data": "copied-data"},
        "lacks 1 of this run's tasks": {"limit": 2},
    }
    config = {"baseline": str(run(limit=1).folder)}
    for change in changes.values():
        config |= change
    server.seen = []
    run(**config).refused(*changes, "--taubench-accept-baseline")
    assert not server.seen
    accepted = run(accept_baseline=True, **config).ours["comparison"]["accepted_differences"]
    assert all(phrase in str(accepted) for phrase in changes)


@pytest.mark.parametrize(
    ("outcomes", "phrase"),
    [("p e", "1 of its 2 trials errored"), ("p s s", "2 of its 3 trials"), ("p---", "1 of 4")],
)
def test_a_baseline_that_measured_too_little_is_refused_unless_it_is_accepted(outcomes, phrase):
    baseline = run_of(outcomes)
    with pytest.raises(Refusal, match=phrase):
        require_fit(baseline, baseline.manifest, Gates.parse({}))
    require_fit(baseline, baseline.manifest, Gates.parse({"accept_baseline": True}))


def test_a_baseline_that_holds_a_trial_twice_is_refused(regression, taubench, tmp_path):
    before, twice = regression.before, tmp_path / "doubled.json"
    for path, key in (
        (before.report_path, "tests"),
        (before.folder / "tau2-results/retail.json", "simulations"),
    ):
        document = read(path)
        write(twice, document | {key: document[key] * 2})
        taubench("compare", twice, before.folder, "--accept-baseline").refused(" twice")


def test_accepting_one_baseline_accepts_no_other(run, taubench):
    unlike = run(limit=1, max_steps=9, **IDLE).folder
    accepted = run(limit=1, baseline=str(unlike), accept_baseline=True, **IDLE).folder
    assert taubench("report", accepted).status == 0
    taubench("compare", unlike, accepted).refused("max_steps was 9")


def test_the_json_report_never_overwrites_the_baseline(run):
    path = run(limit=1, **IDLE).report_path
    before = path.read_bytes()
    run(f"--json-report-file={path}", limit=1, baseline=str(path), **IDLE).refused("overwrite")
    assert path.read_bytes() == before


def test_our_own_export_is_a_baseline_and_a_lone_summary_is_not(run, taubench):
    folder = run(limit=2, **IDLE).folder
    assert taubench("compare", folder / "tau2-results/airline.json", folder).status == 0
    copied = (folder / "summary.json").rename("copied.json")
    taubench("compare", copied, folder).refused("only a summary")


def test_a_run_that_lost_the_baselines_own_agent_is_refused(
    run, server, pytester, example, taubench
):
    stock = run(task="0").report_path
    example("own_agent")
    own = run(task="0", baseline=str(stock))
    assert (own.status, own.ours["agent"]) == (0, "own")
    (pytester.path / "conftest.py").unlink()
    server.seen = []
    run(task="0", baseline=str(own.report_path)).refused("it tested your own agent", "conftest.py")
    assert not server.seen
    assert taubench("compare", own.report_path, stock, "--accept-baseline").status == 0
