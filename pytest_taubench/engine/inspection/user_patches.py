"""Finding what a conftest, fixture or plugin has replaced in tau2.

Our shortcuts, our cached floors and the leaderboard hold for the code that tau2 ships.
"""

import functools
import inspect
import itertools
import operator
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from pytest_taubench._util.documents import short_digest
from pytest_taubench._util.errors import is_library_file
from pytest_taubench.engine.inspection.user_source import source_digest
from pytest_taubench.schema.domain import STANDARD_DOMAINS

# These decide what is said. Nothing that a shortcut touches, or that `idle` passes, rests on them.
_PROMPTS = ("tau2.agent.llm_agent", "tau2.user.user_simulator")
_WATCHED = (
    *_PROMPTS,
    "tau2.data_model.message",
    "tau2.data_model.simulation",
    "tau2.data_model.tasks",
    "tau2.domains.",
    "tau2.environment.",
    "tau2.evaluator.evaluator",
    "tau2.knowledge.",
    "tau2.orchestrator.orchestrator",
    "tau2.utils.io_utils",
    "tau2.utils.pydantic_utils",
    "tau2.utils.utils",
)
_STANDARD_MODULES = tuple(f"tau2.domains.{domain}." for domain in STANDARD_DOMAINS)
# Whose code tau2's classes hold as they ship. unittest's would be a mock.
_EXPECTED = (sys.stdlib_module_names - {"unittest"}) | {"pydantic", "pytest_taubench", "tau2"}


class _Scan:
    def __init__(self) -> None:
        self._module_count, self._watched = len(sys.modules), _watched_modules()
        self._views: list[Iterable[Any]] = []  # of each namespace's values, which stay live
        self._seen: list[Any] = []
        self.patches: dict[str, str] = {}
        for owner, namespace, module in _namespaces():
            held = dict(namespace)
            self._views.append(namespace.values())
            self._seen += held.values()
            for name, value in held.items():
                if owner == "tau2.registry" and name not in STANDARD_DOMAINS:
                    continue  # a user's own domain is no patch
                if code := _foreign_code(value, module):
                    self.patches[f"{owner}.{name}"] = source_digest(*code)
                elif module and _is_changed_constant(module, name, value):
                    self.patches[f"{owner}.{name}"] = short_digest(str(value))

    def is_current(self) -> bool:
        if (module_count := len(sys.modules)) != self._module_count:
            if _watched_modules() != self._watched:
                return False
            self._module_count = module_count
        now = list(itertools.chain.from_iterable(self._views))
        return len(now) == len(self._seen) and all(map(operator.is_, now, self._seen))


_last_scan: _Scan | None = None


def user_patches() -> dict[str, str]:
    """Return each patch's full name and digest. Each trial asks, since a fixture may patch."""
    global _last_scan
    if _last_scan is None or not _last_scan.is_current():
        _last_scan = _Scan()
    return dict(sorted(_last_scan.patches.items()))


def is_as_shipped() -> bool:
    """Tell whether tau2's tools and grading are unpatched. The prompts do not count."""
    return are_only_to_prompts(user_patches())


def are_only_to_prompts(patches: Iterable[str]) -> bool:
    return all(name.startswith(_PROMPTS) for name in patches)


def _watched_modules() -> dict[str, ModuleType]:
    # Other threads import meanwhile, and list(items()) is not atomic as a copy is.
    return {
        name: module
        for name, module in sys.modules.copy().items()
        if name.startswith(_WATCHED) and isinstance(module, ModuleType)
    }


def _namespaces() -> Iterator[tuple[str, Mapping[str, Any], ModuleType | None]]:
    """Yield each watched namespace, with its name and, if it is a module's, that module."""
    for name, module in _watched_modules().items():
        yield name, vars(module), module
        for value in list(vars(module).values()):
            if isinstance(value, type) and value.__module__ == name:
                yield f"{name}.{value.__name__}", vars(value), None
    registry = getattr(sys.modules.get("tau2.registry"), "registry", None)
    yield "tau2.registry", getattr(registry, "_domains", {}), None


def _is_changed_constant(module: ModuleType, name: str, value: Any) -> bool:
    if module.__name__.startswith(_STANDARD_MODULES) and name.endswith("_PATH"):
        data = sys.modules["tau2.utils.utils"].DATA_DIR
        return not Path(str(value)).is_relative_to(data)
    if module.__name__ in _PROMPTS and name.isupper() and isinstance(value, str):
        written = re.search(rf'^{name} = """(.*?)"""', _source(module), re.DOTALL | re.MULTILINE)
        return (
            written is not None and "\\" not in written[1] and written[1].strip() != value.strip()
        )
    return False


@functools.cache
def _source(module: ModuleType) -> str:
    return inspect.getsource(module)


@functools.cache
def _imports(module: ModuleType, package: str) -> bool:
    """Tell whether a module's source imports a package, or its core, such as `pydantic_core`."""
    imported = re.findall(r"(?m)^\s*(?:from|import) (\w+)", _source(module))
    return any(package in (name, f"{name}_core", f"_{name}") for name in imported)


def _foreign_code(value: Any, module: ModuleType | None) -> list[Any]:
    """List the user's code that a value runs. `module` holds the value, unless a class does."""
    found = []
    for home, code in _called(value):
        package = home.partition(".")[0]
        if package in _EXPECTED:
            continue
        file = getattr(sys.modules.get(home), "__file__", None) or ""
        if not (module and is_library_file(file) and _imports(module, package)):
            found.append(code)
    return found


def _called(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the code that runs when this is called, each piece with the name of its module."""
    if isinstance(value, FunctionType):
        # Not by __module__, which functools.wraps copies from the original.
        yield value.__globals__.get("__name__") or "builtins", value.__code__
        yield from _called(vars(value).get("__wrapped__"))
    elif isinstance(value, staticmethod | classmethod):
        yield from _called(value.__func__)
    elif isinstance(value, property):
        yield from _called(value.fget)
    elif isinstance(value, functools.partial | functools.partialmethod):
        yield from _called(value.func)
    elif callable(value):
        yield getattr(value, "__module__", None) or "builtins", value
