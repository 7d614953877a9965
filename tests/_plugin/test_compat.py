import pytest

from pytest_taubench._plugin import compat


@pytest.mark.parametrize("package", compat.PRIVATE_APIS)
def test_the_installed_versions_have_all_that_we_use(package):
    assert compat.missing_api(package) is None


@pytest.mark.parametrize(
    ("path", "uses"),
    [
        ("_pytest.gone:name", None),
        ("pytest:Module._gone", None),
        ("pytest:Function.__init__", "_gone"),
    ],
)
def test_each_way_to_be_missing_is_seen(path, uses):
    assert not compat.PrivateApi(path, "a test", uses).is_present()


def test_a_missing_one_of_pytests_is_refused_before_any_request(run, server, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr("_pytest.junitxml.LogXML.add_global_property")
        outcome = run(task="0")
    outcome.refused("has no _pytest.junitxml:LogXML.add_global_property", "Install a version")
    assert not server.seen


def test_a_missing_one_of_xdists_is_refused_before_any_worker_starts(run, server, pytester):
    pytester.makeconftest("""
        from xdist.workermanage import WorkerController
        del WorkerController.send_runtest_some
    """)
    run("-n2", task="0", apart=True).refused("pytest-xdist", "send_runtest_some")
    assert not server.seen


def test_without_execnets_the_workers_start_the_ordinary_way_and_it_is_said(run, pytester):
    pytester.makeconftest("""
        import execnet.gateway_io as io
        original = io.popen_args
        io.popen_args = lambda spec: original(spec)
    """)
    outcome = run("-n2", model="oracle", task="0,1", apart=True)
    assert outcome.counts() == (2, 0, 0)
    assert "warning: shortcut not applied (forked_workers): execnet" in outcome.text
    assert list(outcome.ours["run"]["shortcuts"]["not_applied"]) == ["forked_workers"]
