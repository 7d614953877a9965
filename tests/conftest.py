import contextlib
import gc
import os
import re
import shutil
import signal
import sys
import threading

import pytest
from _pytest.pytester import SysModulesSnapshot

from pytest_taubench import cli
from pytest_taubench._util import secrets
from pytest_taubench._util.interpreter import gc_paused
from tests.support import forks
from tests.support.data import ENGINES_DATA, with_judged_tasks
from tests.support.examples import EXAMPLES
from tests.support.needs import (  # noqa: F401
    needs_of,
    pytest_addoption,
    pytest_collection_modifyitems,
    pytest_configure,
)
from tests.support.regression import play_regression
from tests.support.runner import Outcome, Runner
from tests.support.server import Server
from tests.support.shared import IS_REFERENCE, PROTOCOLS, ROOT, TAU3_DATA

# pytest loads this file for any run in the checkout, also where the dev extra is not installed.
with contextlib.suppress(ImportError):
    from hypothesis import settings

    settings.register_profile(
        "seeded", derandomize=True, deadline=None, database=None, max_examples=150
    )
    settings.register_profile("fuzz", deadline=None, database=None, max_examples=10_000)
    settings.load_profile("seeded")


# litellm imports this, which replaces Python's finder of installed packages. Imported inside a
# pytester run, it would lose its own finder afterwards, and later runs would see no plugins.
with contextlib.suppress(ImportError):
    import importlib_metadata  # noqa: F401

# At Python's 700, collecting is a fifth of the time that importing the SDKs takes.
gc.set_threshold(10_000)

# A background job ignores Ctrl-C, and one under nohup ignores hangups.
# The runs that we interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Searching the SDKs' modules for garbage would take a third of the time to import them."""
    with gc_paused():
        return (yield)


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory):
    """No test may meet the developer's keys, endpoints or cache."""
    for name in os.environ:
        ours = r"MODEL_|^OPENAI|^ANTHROPIC|^TAU2|GITHUB_STEP|PYTEST_XDIST"
        if re.search(rf"{ours}|^AWS_|^AZURE_|^GOOGLE_|^GCLOUD_|^CLOUD_ML_", name):
            monkeypatch.delenv(name)
    # With these, the runs that we read would repeat each failure in their summary, or colour it.
    for name in ("CI", "BUILD_NUMBER", "FORCE_COLOR", "PY_COLORS", "PYTEST_ADDOPTS"):
        monkeypatch.delenv(name, raising=False)
    nowhere = str(tmp_path_factory.getbasetemp() / "no-such-file")
    for name, value in {  # the clouds' libraries must look for no login of their own
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": nowhere,
        "AWS_SHARED_CREDENTIALS_FILE": nowhere,
        "BOTO_CONFIG": nowhere,
        "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
        "GOOGLE_APPLICATION_CREDENTIALS": nowhere,
        "NO_GCE_CHECK": "true",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("TAUBENCH_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
    monkeypatch.setattr(secrets, "_of_the_agent", set())
    monkeypatch.setenv("COLUMNS", "120")
    for remembered in ("_keys", "_placeholders"):  # by earlier runs in this process
        monkeypatch.setattr(secrets, remembered, {})


@pytest.fixture(scope="session")
def engines_data(tmp_path_factory):
    if IS_REFERENCE:
        return ENGINES_DATA
    return with_judged_tasks(ENGINES_DATA, tmp_path_factory.mktemp("data"))


@pytest.fixture
def data(request, engines_data):
    return TAU3_DATA if "tau3-data" in needs_of(request.node) else engines_data


@pytest.fixture
def servers(data):
    started = []

    def start(**options):
        started.append(Server(data, **options))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def server(servers, monkeypatch):
    server = servers()
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.root)
    return server


@pytest.fixture(scope="session")
def _warm_process():
    forks.warm_up()


@pytest.fixture
def run(pytester, server, monkeypatch, _warm_process):
    def forget_only_the_tests_modules(snapshot):
        # Importing the engine and the SDKs anew for each run would take most of the suite's time.
        folder = str(pytester.path)
        for name in sys.modules.keys() - snapshot._SysModulesSnapshot__saved.keys():
            if (module := sys.modules[name]) and folder in str(vars(module).get("__file__")):
                del sys.modules[name]

    monkeypatch.setattr(SysModulesSnapshot, "restore", forget_only_the_tests_modules)
    return Runner(pytester, server)


@pytest.fixture
def own_domain(run, pytester):
    """The example domain, which several runs in this process may register. Returns its folder."""
    shutil.copytree(ROOT / "conftest_examples/tau2_classes", pytester.path, dirs_exist_ok=True)

    yield pytester.path
    if module := sys.modules.get("tau2.registry"):
        for table in (module.registry._domains, module.registry._tasks):
            table.pop("smart_lock", None)


@pytest.fixture
def taubench(capsys):
    """The `taubench` command."""

    def command(*arguments, report=None):
        capsys.readouterr()
        status = cli.main([*map(str, arguments), *([f"--json={report}"] if report else [])])
        return Outcome(status, "".join(capsys.readouterr()), report)

    return command


@pytest.fixture
def held(server):
    """The second conversation waits until the test ends."""
    released = threading.Event()
    server.when(
        "user", lambda seen: (len(server.started()) > 1 and released.wait(120) and None) or None
    )
    yield released
    released.set()


@pytest.fixture(params=PROTOCOLS)
def play(request, run):
    def play(task="0", params=None, **config):
        return run(task=task, **run.models(request.param, params=params) | config)

    play.protocol = request.param
    return play


@pytest.fixture(scope="session")
def _played_once():
    return {}


@pytest.fixture
def regression(request, data, _played_once):
    """Two runs of an agent that makes different mistakes. Tests share them, and change nothing."""
    if not _played_once:
        _played_once["regression"] = play_regression(request.getfixturevalue("run"))
    return _played_once["regression"]


@pytest.fixture
def example(pytester):
    return lambda name: shutil.copytree(EXAMPLES / name, pytester.path, dirs_exist_ok=True)
