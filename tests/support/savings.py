"""Work that a user's run does once, and that a thousand runs in this process would repeat.

A run in a process of its own still does all of it.
"""

import functools
import importlib.metadata
import os

from pytest_taubench.data import dataset
from pytest_taubench.engine import installed
from tests.support.installed import plugin_distributions

_ENGINE = installed.find_engine().package
_version = functools.cache(importlib.metadata.version)


@functools.cache
def _once_for(folder, fingerprint):
    """No test edits this folder. The copies that tests do edit are read each time."""
    cached = functools.cache(fingerprint)
    return lambda root, *part: (cached if root == folder else fingerprint)(root, *part)


def spare_repeated_work(patch, data):
    patch.setattr(importlib.metadata, "distributions", plugin_distributions)
    patch.setattr(importlib.metadata, "version", _version)
    patch.setattr(installed, "fingerprint", _once_for(_ENGINE, installed.fingerprint))
    patch.setattr(dataset, "fingerprint", _once_for(data.resolve(), dataset.fingerprint))
    patch.setattr(os, "fsync", lambda _: None)  # only a power cut could tell
