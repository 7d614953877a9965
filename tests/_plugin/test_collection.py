import pytest

from tests.support.scenes import collected


def test_collecting_needs_no_model_and_writes_no_run(run, pytester, server):
    assert collected(run) == [f"retail-{n}" for n in range(114)]
    assert not server.seen
    assert not (pytester.path / "taubench-runs").exists()


def test_ids_are_short_and_do_not_depend_on_the_trials(run):
    ids = collected(run, category="telecom", trials=2)
    assert ids[:2] == ["telecom-bf9cd8d0", "telecom-bf9cd8d0-trial1"]
    assert len(set(ids)) == 228


@pytest.mark.parametrize(
    ("config", "phrase"),
    [
        ({"category": "retial"}, "Did you mean 'retail'?"),
        ({"task_split": "tset"}, "Did you mean 'test'?"),
        ({"task": "1140"}, "unknown task '1140'"),
        ({"retrieval_variant": "bm52"}, "Did you mean 'bm25'?"),
        ({"model": {"api_base": "x"}}, "Did you mean 'base_url'?"),
        ({"max_step": 3}, "Did you mean 'max_steps'?"),
        ({"model": {"id": "m", "api_protocol": "antropic"}}, "Did you mean 'anthropic'?"),
        ({"solo_mode": True}, "retail has no solo mode"),
        ({"max_steps": 0}, "max_steps must be"),
        ({"max_errors": -1}, "max_errors must be"),
        ({"trials": 101}, "from 1 to 100"),
        ({"judge_model": None}, "never defaults to the model under test"),
        ({"model": None}, "no model under test"),
        ({"data": "nowhere"}, "holds no tau2/domains"),
        ({"resume": True}, "needs --taubench-out"),
        ({"shard": "3/3", "limit": 2}, "more than the 2 tasks"),
    ],
)
def test_refused_before_any_request(run, server, config, phrase):
    run(**config).refused(phrase)
    assert not server.seen


def test_an_unknown_node_id_is_refused(run):
    run("taubench::test_task[retail-1140]").refused("Did you mean")


def test_conftest_fixtures_and_hooks_apply_from_a_subfolder(run, pytester, monkeypatch):
    pytester.makeini("[pytest]")
    note = "open(r'{}', 'a').write({!r})"
    log = pytester.path / "log"
    pytester.makeconftest(f"def pytest_runtest_setup(item): {note.format(log, 'hook ')}")
    fixture = (
        f"import pytest\n@pytest.fixture(autouse=True)\ndef mine(): {note.format(log, 'fixture')}"
    )
    pytester.makepyfile(
        **{"sub/conftest": fixture, "sub/__init__": "", "sub/test_other": "def test_no(): 1 / 0"}
    )
    monkeypatch.chdir(pytester.path / "sub")
    assert run(model="oracle", task="0").outcomes == {"retail-0": "passed"}
    assert log.read_text() == "hook fixture"


def test_own_tests_run_beside_ours_when_named(run, pytester):
    pytester.makepyfile(test_own="def test_own(): pass")
    outcome = run("test_own.py", model="oracle", task="0")
    assert outcome.outcomes == {"test_own.py::test_own": "passed", "retail-0": "passed"}


def test_last_failed_and_exit_first(run):
    idle = {"model": "idle", "task": "9,10,11"}
    assert run(**idle).counts() == (1, 2, 0)
    again = run("--lf", **idle)
    assert list(again.outcomes) == ["retail-9", "retail-11"]
    assert again.ours["run"]["subset"][-1] == "--lf"
    first = run("-x", **idle)
    assert (first.status, list(first.outcomes), first.summary["missing"]) == (1, ["retail-9"], 2)


def test_setup_only_spends_nothing(run, server):
    assert run("--setup-only", task="0").status == 0
    assert not server.seen


def test_new_first_finds_no_missing_file(run):
    assert run("--nf", model="oracle", limit=2).counts() == (2, 0, 0)
