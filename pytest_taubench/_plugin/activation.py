"""Wiring the plugin together once it is asked for, in the controller or in an xdist worker."""

import warnings

import pytest

from pytest_taubench._plugin import compat
from pytest_taubench._plugin.collection import take_node_ids
from pytest_taubench._plugin.redaction import Redaction
from pytest_taubench._plugin.settings import as_usage_error, read_settings
from pytest_taubench._plugin.signals import Signals
from pytest_taubench._plugin.task_result import Fixtures
from pytest_taubench._plugin.user_hooks import LateHookGuard
from pytest_taubench.engine.loading import SERIALIZER_WARNING


def activate(config: pytest.Config) -> None:
    node_ids = take_node_ids(config)
    config.pluginmanager.register(Redaction(config), "taubench-redaction")
    with as_usage_error():
        compat.require_apis("pytest")
    config.pluginmanager.register(LateHookGuard(config), "taubench-late-hooks")
    config.pluginmanager.register(Fixtures(), "taubench-fixtures")
    config.pluginmanager.register(Signals(config), "taubench-signals")
    # In force between tests too, when threads still play.
    warnings.filterwarnings("ignore", SERIALIZER_WARNING, UserWarning)
    compat.add_warning_filter(config, f"ignore:{SERIALIZER_WARNING}:UserWarning")
    if hasattr(config, "workerinput"):
        from pytest_taubench._plugin.distributed.worker import XdistWorker

        config.pluginmanager.register(XdistWorker(config, node_ids), "taubench-worker")
    else:
        from pytest_taubench._plugin.planning import Planning

        with as_usage_error():
            planning = Planning(config, read_settings(config), node_ids)
        config.pluginmanager.register(planning, "taubench-planning")
