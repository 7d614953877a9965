"""Wiring the plugin together once it is asked for, in the controller or in an xdist worker."""

import contextlib
import functools
import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from pytest_taubench._plugin.redaction import Redaction
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import scrub
from pytest_taubench._util.text import printable
from pytest_taubench.analysis.gates import PICKING_BY_OUTCOME
from pytest_taubench.config.config_file import is_inline
from pytest_taubench.config.options import flags_by_key
from pytest_taubench.config.resolve import resolve_settings
from pytest_taubench.config.settings import Settings

NODE = "taubench"
_RUN_WIDE_HOOKS = ("pytest_taubench_agent", "pytest_taubench_register")


def activate(config: pytest.Config) -> None:
    node_ids = _take_node_ids(config)
    config.pluginmanager.register(Redaction(config), "taubench-redaction")
    config.pluginmanager.register(_Guards(config), "taubench-guards")
    if hasattr(config, "workerinput"):
        from pytest_taubench._plugin.distributed.worker import join_run

        join_run(config, node_ids)
    else:
        from pytest_taubench._plugin.start import Start

        with as_usage_error():
            start = Start(config, read_settings(config), node_ids)
        config.pluginmanager.register(start, "taubench-start")


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise pytest.UsageError(printable(scrub(f"taubench: {refusal}"))) from None


def read_settings(
    config: pytest.Config, more_flags: Mapping[str, object] | None = None
) -> Settings:
    default = config.getini("taubench_config") or None
    if default and not is_inline(default):
        default = str((config.inipath.parent if config.inipath else Path.cwd()) / default)
    flags = {**flags_by_key(config.option), **(more_flags or {})}
    return resolve_settings(flags, os.environ, config.invocation_params.dir, default)


def flags_picking_by_outcome(config: pytest.Config) -> list[str]:
    return [flag for flag, name in PICKING_BY_OUTCOME.items() if config.getoption(name, False)]


def _take_node_ids(config: pytest.Config) -> list[str]:
    """Our ids name no file, so pytest would refuse them. Without paths, only our tests run."""
    if config.args_source != pytest.Config.ArgsSource.ARGS:
        config.args = []
    ours = [
        argument
        for argument in config.args
        if argument.startswith(f"{NODE}::") or (argument == NODE and not Path(NODE).exists())
    ]
    config.args = [argument for argument in config.args if argument not in ours]
    return ours


class _Guards:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        if threading.current_thread() is threading.main_thread():
            _treat_as_ctrl_c(config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        self._early = self._implementers()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self) -> None:
        if late := self._implementers() - self._early:
            raise pytest.UsageError(
                f"taubench: {min(late)} was loaded too late to apply to the whole run. Move its "
                "pytest_taubench_agent and pytest_taubench_register to the top conftest.py."
            )

    def _implementers(self) -> set[str]:
        hooks = (getattr(self._config.hook, name) for name in _RUN_WIDE_HOOKS)
        return {each.plugin_name for hook in hooks for each in hook.get_hookimpls()}


def _treat_as_ctrl_c(config: pytest.Config) -> None:
    """CI ends a job with SIGTERM, and a closed terminal sends SIGHUP. Both still get reports."""
    hangups = [signal.SIGHUP] if sys.platform != "win32" else []
    hangups = [each for each in hangups if signal.getsignal(each) != signal.SIG_IGN]  # nohup

    def interrupt(_number: int, _frame: object) -> None:
        for number in hangups:  # one often follows, and would cut the reports short
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in (signal.SIGTERM, *hangups):
        before = signal.signal(number, interrupt) or signal.SIG_DFL
        config.add_cleanup(functools.partial(_restore, number, before))


def _restore(number: int, handler: Any) -> None:
    signal.signal(number, handler)
