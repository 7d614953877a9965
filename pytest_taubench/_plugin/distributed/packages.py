"""Reading the installed packages' metadata once, in the fork server, for every worker's start.

pytest reads it all to find its plugins, which is half of what a forked worker has left to do.
"""

import functools
import importlib.metadata
import sys
from collections.abc import Callable, Iterable
from importlib.metadata import Distribution
from typing import Any

_find = importlib.metadata.distributions


class _ReadOnce:
    def __init__(self, distribution: Distribution) -> None:
        self._distribution = distribution
        self.entry_points = distribution.entry_points
        if any(each.group == "pytest11" for each in self.entry_points):
            self.files, self.metadata = distribution.files, distribution.metadata
            self.version = self.metadata["Version"]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._distribution, name)


@functools.cache
def _found_in(folder: str) -> list[_ReadOnce]:
    return list(map(_ReadOnce, _find(path=[folder])))


def _remembered(**filters: Any) -> Iterable[Any]:
    return _find(**filters) if filters else [d for folder in sys.path for d in _found_in(folder)]


def remember_packages() -> None:
    _remembered()
    _use(_remembered)


def forget_packages() -> None:
    """Call this once pytest has its plugins, so that the user's code sees the real thing."""
    if importlib.metadata.distributions is _remembered:
        _use(_find)


def _use(find: Callable[..., Iterable[Any]]) -> None:
    importlib.metadata.distributions = find
