import pytest

from tests.support.scenes import meet


@pytest.mark.parametrize(
    ("name", "source"),
    [
        (
            "picky",
            "@pytest.fixture(autouse=True)\ndef picky(taubench_task):\n    if taubench_task.task_id == '3': pytest.skip()",
        ),
        (
            "pytest_runtest_setup",
            "def pytest_runtest_setup(item):\n    if '-3' in item.name: pytest.skip()",
        ),
    ],
)
def test_a_fixture_or_hook_that_could_interfere_is_honoured(run, server, pytester, name, source):
    pytester.makeconftest(f"import pytest\n{source}")
    outcome = run(limit=5, concurrency=5)
    assert (outcome.summary["skipped"], len(server.started())) == (1, 4)
    assert f"--taubench-concurrency-safe={name}" in outcome.text


def test_a_session_fixture_and_one_declared_safe_allow_running_ahead(run, server, pytester):
    pytester.makeconftest("""
        import pytest
        @pytest.fixture(autouse=True)
        def harmless(): ...
        @pytest.fixture(autouse=True, scope="session")
        def shorter_prompt():
            from tau2.agent import llm_agent
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(llm_agent, "AGENT_INSTRUCTION", "Be brief.")
                yield
    """)
    barrier = meet(server, 4)
    assert run(limit=8, concurrency=4, concurrency_safe="harmless").status == 0
    assert not barrier.broken
    assert all("Be brief." in seen.messages[0]["content"] for seen in server.asked("agent"))


def test_a_class_fixture_outside_a_class_is_honoured(run, server, pytester):
    pytester.makeconftest("""
        import pytest
        @pytest.fixture(scope="class", autouse=True)
        def picky(request):
            if "retail-1" in request.node.name: pytest.skip()
    """)
    assert (run(limit=3, concurrency=3).summary["skipped"], len(server.started())) == (1, 2)


@pytest.mark.parametrize(
    ("package", "is_known"),
    [("pytest_randomly", True), ("allure_pytest", True), ("pytest_other", False)],
)
def test_a_plugin_with_a_hook_is_known_to_be_safe_or_named(run, pytester, package, is_known):
    pytester.makepyfile(
        **{
            f"{package}/__init__": "",
            f"{package}/listener": "class Listener:\n    def pytest_runtest_setup(self): ...",
            f"{package}/plugin": """
                from .listener import Listener
                def pytest_configure(config): config.pluginmanager.register(Listener())
            """,
        }
    )
    pytester.syspathinsert()
    config = {"model": "oracle", "limit": 2, "concurrency": 2}
    text = run(f"-p{package}.plugin", **config).text
    assert ("one at a time" in text) != is_known
    if not is_known:
        assert f"the plugin {package} (its hook pytest_runtest_setup)" in text
        assert f"--taubench-concurrency-safe={package}" in text
        safe = run(f"-p{package}.plugin", concurrency_safe="pytest-other", **config)
        assert "one at a time" not in safe.text
