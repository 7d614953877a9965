"""The installed pytest plugins, read once. Each run would read every package."""

import functools
from importlib.metadata import Distribution, entry_points


class _ReadOnce(Distribution):
    def __init__(self, distribution):
        self._distribution = distribution

    def read_text(self, filename):
        return self._distribution.read_text(filename)

    def locate_file(self, path):
        return self._distribution.locate_file(path)

    @functools.cached_property
    def metadata(self):
        return self._distribution.metadata

    @functools.cached_property
    def files(self):
        return self._distribution.files


# The plugins that come with libraries, such as anyio's, are left to the runs in new interpreters.
_PLUGINS = {
    point.dist.name: _ReadOnce(point.dist)
    for point in entry_points(group="pytest11")
    if point.dist.name.startswith("pytest")
}


def plugin_distributions():
    return list(_PLUGINS.values())
