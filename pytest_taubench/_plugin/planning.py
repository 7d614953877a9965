"""The start of a session in the controlling process: plan, refuse, then hand over."""

from pathlib import Path

import pytest

from pytest_taubench._plugin import compat
from pytest_taubench._plugin.collection import Collection
from pytest_taubench._plugin.markers import Markers
from pytest_taubench._plugin.settings import as_usage_error, flag_picking_by_outcome
from pytest_taubench._plugin.user_hooks import user_code
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.interpreter import gc_paused
from pytest_taubench._util.secrets import forget_those_in
from pytest_taubench._util.text import printable
from pytest_taubench.analysis.gates import require_fair_selection
from pytest_taubench.config.options import flags_by_key
from pytest_taubench.config.settings import Settings
from pytest_taubench.runner.planning.plan import Plan
from pytest_taubench.store.layout import require_no_overwrite

_LISTING = ("collectonly", "showfixtures", "show_fixtures_per_test")
_SETTING_UP = {"setupplan": "--setup-plan", "setuponly": "--setup-only"}


class Planning:
    def __init__(self, config: pytest.Config, settings: Settings, node_ids: list[str]) -> None:
        self._config, self._settings, self._node_ids = config, settings, node_ids
        self._header: list[str] = []
        self._plays = not any(config.getoption(name, False) for name in (*_LISTING, *_SETTING_UP))
        _require_sources_safe(config, settings)
        for name, flag in _SETTING_UP.items():
            if settings.gates and config.getoption(name, False):
                raise Refusal(f"{flag} plays no task, so a gate cannot judge it. Drop one of them.")
        if self._plays:
            settings.gates.require_baseline_for(flags_by_key(config.option))
            _require_usable_dist(config, settings)
            require_fair_selection(settings.gates, flag_picking_by_outcome(config), "this run")
        else:
            compat.start_no_workers(config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = self._config
        with as_usage_error(), gc_paused():
            plan = Plan(self._settings, user_code(config))
            description = plan.describe()
            forget_those_in(plan.public_texts())
            markers = Markers(plan.selection.available, plan.registered_domains)
            collection = Collection(config, plan.tested, markers, self._node_ids)
            config.pluginmanager.register(collection, "taubench-collection")
            if self._plays:
                from pytest_taubench._plugin.controller import Controller

                controller = Controller(session, plan, self._node_ids)
                config.pluginmanager.register(controller, "taubench-controller")
                warnings = [*controller.warnings(), *_dist_warnings(config, self._settings)]
            else:
                warnings = list(plan.warnings)
                if self._settings.gates:
                    warnings.append("this only lists, so the gate is not judged.")
        self._header = [*description, *(f"warning: {text}" for text in warnings)]

    def pytest_report_header(self) -> list[str]:
        return [printable(f"taubench {line}") for line in self._header]


def _require_usable_dist(config: pytest.Config, settings: Settings) -> None:
    dist = config.getoption("dist", "no")
    if dist == "each" or (settings.concurrency > 1 and dist not in ("no", "load")):
        raise Refusal(f"--dist={dist} cannot schedule this run. Use the default, --dist=load.")


def _dist_warnings(config: pytest.Config, settings: Settings) -> list[str]:
    dist = config.getoption("dist", "no")
    if not settings.stop_early or dist in ("no", "load"):
        return []
    return [f"--dist={dist} has an order of its own, so an early stop saves little. Use load."]


def _require_sources_safe(config: pytest.Config, settings: Settings) -> None:
    """Refuse a report's path now, since json-report and JUnit write even for a refused run."""
    outputs = [config.getoption(name, None) for name in ("xmlpath", "htmlpath")]
    if config.getoption("json_report", False):
        outputs.append(config.getoption("json_report_file"))
    baseline = Path(settings.gates.baseline) if settings.gates.baseline else None
    require_no_overwrite(
        [settings.html, *map(Path, filter(None, outputs))],
        [baseline, settings.replay, settings.reuse, settings.rewind, settings.out],
    )
