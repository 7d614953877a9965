"""What most runs import. `forks.py` has this imported once, and forks the runs after it.

The engine is left out, since how a run imports it is under test.
"""

import contextlib
import gc
import importlib
import io
import os

import pytest

gc.disable()
# Plugins are imported through pytest, which warns of those whose asserts it could not rewrite.
with contextlib.redirect_stdout(io.StringIO()):
    pytest.main(["-VV", "--noconftest", "-c", os.devnull, "--rootdir", "."])
for name in (
    "docstring_parser",
    "httpcore2",
    "httpx",
    "loguru",
    "openai",
    "pytest_taubench._plugin.activation",
    "pytest_taubench._plugin.controller",
    "pytest_taubench._plugin.distributed.controller",
    "pytest_taubench._plugin.planning",
    "xdist.dsession",
    "yaml",
):
    importlib.import_module(name)
savings = importlib.import_module("tests.support.savings")
savings.spare_repeated_work(pytest.MonkeyPatch())
savings.read_the_engine()
gc.freeze()
gc.enable()
