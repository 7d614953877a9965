"""The pytest entry point. Until it is asked for, it only declares its options, hooks and marker."""

import os

import pytest

from pytest_taubench import hookspecs
from pytest_taubench._util.errors import unknown
from pytest_taubench._util.interpreter import gc_paused, import_ours_plainly, unhide_socketserver
from pytest_taubench.config.options import OPTIONS, given_flags

_SWITCHING_ON = ("category", "config", "replay", "rewind")
_HOW_TO_ASK = (
    "--taubench, --taubench-category, --taubench-config, --taubench-replay or --taubench-rewind"
)


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("taubench", "τ-bench tasks as tests (write --option=value)")
    group.addoption("--taubench", action="store_true", help="run τ-bench tasks")
    for option in OPTIONS:
        group.addoption(
            f"--taubench-{option.flag}",
            action=option.action,
            dest=option.dest,
            default=None,
            help=option.help,
        )
    parser.addini("taubench_config", "the default of --taubench-config")


def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    ours = [f"--taubench-{option.flag}" for option in OPTIONS]
    for argument in args:
        flag, _, value = str(argument).partition("=")
        # pytest would echo a mistyped flag's value, and JSON may hold a key.
        if flag.startswith("--taubench-") and flag not in ours and "{" in value:
            raise pytest.UsageError(f"taubench: {unknown('flag', flag, ours)}")
    if _asked_for(early_config.known_args_namespace):
        # A conftest may import tau2, whose litellm would then fetch a price list.
        os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        unhide_socketserver()
        early_config.add_cleanup(import_ours_plainly())
        from pytest_taubench._plugin.distributed.packages import forget_packages

        forget_packages()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "taubench(*domains, tasks=None, skip=None, xfail=None): run this for each τ-bench task",
    )
    if _asked_for(config.option):
        with gc_paused():
            from pytest_taubench._plugin.distributed.forkserver import start_fork_server

            start_fork_server(config)  # before the slow imports below
            from pytest_taubench._plugin.activation import activate

            activate(config)
    elif given := list(given_flags(config.option)):
        raise pytest.UsageError(
            f"--taubench-{given[0].flag} does nothing alone. Add {_HOW_TO_ASK}."
        )


def pytest_itemcollected(item: pytest.Item) -> None:
    if item.get_closest_marker("taubench") and not _asked_for(item.config.option):
        item.add_marker(pytest.mark.skip(reason=f"needs {_HOW_TO_ASK}"))


def _asked_for(arguments: object) -> bool:
    if getattr(arguments, "taubench", False):
        return True
    return any(option.flag in _SWITCHING_ON for option in given_flags(arguments))
