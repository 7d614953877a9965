"""The start of a session in the controlling process: plan, refuse, then hand over."""

from pathlib import Path

import pytest

from pytest_taubench._plugin.activation import as_usage_error, flags_picking_by_outcome
from pytest_taubench._plugin.collection import Collection
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import forget_those_in
from pytest_taubench._util.text import printable
from pytest_taubench.analysis.gates import require_fair_selection
from pytest_taubench.config.settings import Settings
from pytest_taubench.runner.plan import Planner
from pytest_taubench.store.folder import require_no_overwrite

_LISTING = {"collectonly", "showfixtures", "show_fixtures_per_test"}
_SETTING_UP = {"setupplan": "--setup-plan", "setuponly": "--setup-only"}


class Start:
    def __init__(self, config: pytest.Config, settings: Settings, node_ids: list[str]) -> None:
        self._config, self._settings, self._node_ids = config, settings, node_ids
        self._only_looking = any(
            config.getoption(name, False) for name in _LISTING | _SETTING_UP.keys()
        )
        _require_sources_safe(config, settings)
        for name, flag in _SETTING_UP.items():
            if settings.gates and config.getoption(name, False):
                raise Refusal(f"{flag} plays no task, so a gate cannot judge it. Drop one of them.")
        dist = config.getoption("dist", "no")
        if self._only_looking:
            config.option.dist, config.option.tx = "no", []
        elif dist == "each" or (settings.concurrency > 1 and dist not in ("no", "load")):
            raise Refusal(f"--dist={dist} cannot schedule this run. Use the default, --dist=load.")
        else:
            require_fair_selection(settings.gates, flags_picking_by_outcome(config), "this run")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        config = self._config
        with as_usage_error():
            self._planner = planner = Planner(self._settings, config.hook)
            selection = planner.selection
            _ = planner.dataset
            forget_those_in(planner.public_texts())
            if self._only_looking and self._settings.gates:
                planner.warnings.append("this only lists, so the gate is not judged.")
            collection = Collection(
                config, planner.tested, selection.available, self._node_ids, planner.registered
            )
            config.pluginmanager.register(collection, "taubench-collection")
            if self._only_looking:
                config.pluginmanager.register(_Looking(), "taubench-looking")
            else:
                from pytest_taubench._plugin.conductor import Conductor

                conductor = Conductor(config, planner, self._node_ids)
                config.pluginmanager.register(conductor, "taubench-conductor")

    def pytest_report_header(self) -> list[str]:
        planner, settings = self._planner, self._planner.settings
        engine, dataset = planner.installed, planner.dataset
        cast = [f"{r}: {settings.endpoints[r]}" for r in planner.roles if r in settings.endpoints]
        if planner.stored:
            cast.insert(0, f"replaying: {settings.replay}")
        elif settings.built_in:
            cast.insert(0, f"agent: {settings.built_in} (checks the harness, scores no model)")
        elif planner.agent == "own":
            cast.insert(0, "agent: your own, from pytest_taubench_agent")
        lines = [
            f"engine: {engine.name} {engine.version}",
            f"data: {dataset['name']} [{dataset['fingerprint']}]",
            *cast,
            *(f"warning: {warning}" for warning in planner.warnings),
        ]
        return [printable(f"taubench {line}") for line in lines]


def _require_sources_safe(config: pytest.Config, settings: Settings) -> None:
    """Now, since json-report and JUnit write their files even for a run that is refused."""
    outputs = [config.getoption(name, None) for name in ("xmlpath", "htmlpath")]
    if config.getoption("json_report", False):
        outputs.append(config.getoption("json_report_file"))
    baseline = Path(settings.gates.baseline) if settings.gates.baseline else None
    require_no_overwrite(
        [settings.html, *map(Path, filter(None, outputs))],
        [baseline, settings.replay, settings.out],
    )


class _Looking:
    @pytest.fixture
    def taubench_result(self, taubench_task: object) -> None:
        """This task's graded simulation."""
        pytest.skip("no simulation is played while only setting up")
