"""Resolving settings without pytest."""

import json
from pathlib import Path

from pytest_taubench.config.resolve import resolve_settings


def resolve(config=None, environ=None, cwd=Path(), **flags):
    if config is not None:
        flags["config"] = config if isinstance(config, str) else json.dumps(config)
    return resolve_settings(flags, environ or {}, cwd)
