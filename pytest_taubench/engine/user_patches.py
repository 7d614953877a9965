"""Finding what a conftest, fixture or plugin has replaced in tau2's tools and grading.

Our shortcuts and cached floors hold for the code that tau2 ships, and for no other.
"""

import functools
import operator
import sys
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

from pytest_taubench.basics.errors import is_library_file

_WATCHED = (
    "tau2.domains.",
    "tau2.environment.",
    "tau2.evaluator.evaluator",
    "tau2.knowledge.",
    "tau2.orchestrator.orchestrator",
    "tau2.utils.io_utils",
    "tau2.utils.pydantic_utils",
    "tau2.utils.utils",
)
# Whose code tau2's classes hold as they ship. unittest's would be a mock.
_EXPECTED = (sys.stdlib_module_names - {"unittest"}) | {"pydantic", "pytest_taubench", "tau2"}


class _Scan:
    def __init__(self) -> None:
        self._module_count = len(sys.modules)
        self._seen: list[tuple[Mapping[str, Any], list[Any]]] = []
        patches = set()
        for owner in _owners():
            namespace = dict(vars(owner))
            self._seen.append((vars(owner), list(namespace.values())))
            for name, value in namespace.items():
                if _is_foreign(value, may_be_imported=isinstance(owner, ModuleType)):
                    patches.add(f"{owner.__name__}.{name}")
        self.patches = sorted(patches)

    def is_current(self) -> bool:
        return self._module_count == len(sys.modules) and all(
            len(namespace) == len(values) and all(map(operator.is_, namespace.values(), values))
            for namespace, values in self._seen
        )


_last_scan: _Scan | None = None


def user_patches() -> list[str]:
    """Such as "RetailTools._get_order". Each simulation asks, since a fixture may patch."""
    global _last_scan
    if _last_scan is None or not _last_scan.is_current():
        _last_scan = _Scan()
    return _last_scan.patches


def _owners() -> Iterator[ModuleType | type]:
    for name, module in list(sys.modules.items()):
        if name.startswith(_WATCHED) and isinstance(module, ModuleType):
            yield module
            for value in list(vars(module).values()):
                if isinstance(value, type) and value.__module__ == name:
                    yield value


def _is_foreign(value: Any, *, may_be_imported: bool) -> bool:
    for home in _homes(value):
        package = home.partition(".")[0]
        file = getattr(sys.modules.get(home), "__file__", None) or ""
        is_import = may_be_imported and package != "unittest" and is_library_file(file)
        if package not in _EXPECTED and not is_import:
            return True
    return False


def _homes(value: Any) -> Iterator[str]:
    """The modules whose code runs when this is called."""
    if isinstance(value, FunctionType):
        # By its globals, since functools.wraps copies the original's __module__.
        yield value.__globals__.get("__name__") or "builtins"
        yield from _homes(vars(value).get("__wrapped__"))
    elif isinstance(value, staticmethod | classmethod):
        yield from _homes(value.__func__)
    elif isinstance(value, property):
        yield from _homes(value.fget)
    elif isinstance(value, functools.partial | functools.partialmethod):
        yield from _homes(value.func)
    elif callable(value):
        yield getattr(value, "__module__", None) or "builtins"
