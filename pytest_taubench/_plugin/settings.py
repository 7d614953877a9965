"""Reading the settings from pytest, and reporting our refusals through it."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import pytest

from pytest_taubench._plugin.user_hooks import require_hooks_loaded
from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import scrub
from pytest_taubench._util.text import printable
from pytest_taubench.config.config_file import is_inline
from pytest_taubench.config.options import flags_by_key
from pytest_taubench.config.resolve import resolve_settings
from pytest_taubench.config.settings import Settings, stored_gate_options
from pytest_taubench.schema.manifest import NODE_IDS, PICKING_BY_OUTCOME
from pytest_taubench.store.formats.folder import stored_config


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise pytest.UsageError(printable(scrub(f"taubench: {refusal}"))) from None


def read_settings(config: pytest.Config, overrides: Mapping[str, object] | None = None) -> Settings:
    default = config.getini("taubench_config") or None
    if default and not is_inline(default):
        default = str((config.inipath.parent if config.inipath else Path.cwd()) / default)
    flags = {**flags_by_key(config.option), **(overrides or {})}
    has_key_hook = bool(config.hook.pytest_taubench_api_key.get_hookimpls())
    cwd = config.invocation_params.dir
    settings = resolve_settings(
        flags, os.environ, cwd, default, has_key_hook=has_key_hook, stored_gates=_stored_gates
    )
    require_hooks_loaded(config, settings)
    return settings


def _stored_gates(folder: Path) -> Json:
    config = stored_config(folder)
    return stored_gate_options(config) if config else {}


def flag_picking_by_outcome(config: pytest.Config) -> str | None:
    """Find the first, since one of them may switch another on."""
    return next(
        (flag for flag, name in PICKING_BY_OUTCOME.items() if config.getoption(name, False)), None
    )


def pytest_filters(config: pytest.Config, node_ids: list[str]) -> list[str]:
    """List pytest's own ways of narrowing this run."""
    filters = []
    if keyword := config.getoption("keyword"):
        filters.append(f"-k {keyword!r}")
    if expression := config.getoption("markexpr"):
        filters.append(f"-m {expression!r}")
    if config.getoption("deselect"):
        filters.append("--deselect")
    if flag := flag_picking_by_outcome(config):
        filters.append(flag)
    if node_ids:
        filters.append(NODE_IDS)
    return filters
