"""What most runs import. `forks.py` has this imported once, and forks the runs after it.

The engine is left out, since how a run imports it is under test.
"""

import contextlib
import gc
import importlib
import io
import os

import pytest

# Plugins are imported through pytest, which warns of those whose asserts it could not rewrite.
with contextlib.redirect_stdout(io.StringIO()):
    pytest.main(["-VV", "--noconftest", "-c", os.devnull, "--rootdir", "."])
for name in (
    "httpx",
    "openai",
    "pytest_taubench._plugin.activation",
    "pytest_taubench._plugin.planning",
):
    importlib.import_module(name)
gc.freeze()
