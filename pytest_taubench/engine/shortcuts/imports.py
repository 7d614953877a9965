"""Putting off the imports that text mode never uses, which are most of tau2's start-up.

The stand-ins are bound only inside the modules of `DEFERRED_IMPORTS`. They never enter
`sys.modules`, and they import the real thing if they are ever used.
"""

import builtins
import contextlib
import importlib
import importlib.util
import sys
import threading
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from pytest_taubench.engine.inspection.shortcut_guards import DEFERRED_IMPORTS, fits_the_engine

_LLM_UTILS = "tau2.utils.llm_utils"
_importing = False
_has_deferred = False
_completing = threading.RLock()  # a user's code may need the real thing on many threads at once


def comes_too_late() -> bool:
    return "tau2" in sys.modules and not _has_deferred


@contextlib.contextmanager
def deferring_imports() -> Iterator[None]:
    global _importing, _has_deferred
    if "tau2" in sys.modules:
        yield
        return
    real_import = builtins.__import__

    def deferring(name: str, scope: Any = None, *rest: Any, **keywords: Any) -> Any:
        importer = (scope or {}).get("__name__", "")
        if _is_deferred(name, importer):
            return _LazyModule(name, importer)
        return real_import(name, scope, *rest, **keywords)

    package = _lazy_package() if fits_the_engine("lazy_package") else None
    _importing = _has_deferred = True
    builtins.__import__ = deferring  # type: ignore[assignment]
    try:
        yield
    finally:
        builtins.__import__ = real_import
        _importing = False
    if package:
        vars(package).pop("registry", None)  # __init__ binds this name to an instance


def _is_deferred(name: str, importer: str) -> bool:
    module = importer.removeprefix("tau2.")
    if module == importer or module not in DEFERRED_IMPORTS:
        return False
    shortcut, libraries = DEFERRED_IMPORTS[module]
    return name.partition(".")[0] in libraries and fits_the_engine(shortcut)


class _LazyModule(ModuleType):
    def __init__(self, name: str, importer: str) -> None:
        super().__init__(name)
        self._importer = importer

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if not _importing:
            return getattr(self._real(), name)

        def call(_: type, *arguments: Any, **keywords: Any) -> Any:
            if _importing and self._importer == _LLM_UTILS:
                return None  # litellm's set-up, which the reload in `_real` repeats
            return getattr(self._real(), name)(*arguments, **keywords)

        return type(name, (), {"__new__": call})  # a class, since annotations use it

    def _real(self) -> ModuleType:
        importer = sys.modules[self._importer]
        with _completing:
            if self._importer == _LLM_UTILS and isinstance(importer.litellm, _LazyModule):
                importlib.reload(importer)
        return importlib.import_module(self.__name__)


def _lazy_package() -> ModuleType:
    """Create the package, and leave its `__init__` (the batch runner, voice) until it is used."""
    spec = importlib.util.find_spec("tau2")
    assert spec
    assert spec.loader
    loader = spec.loader
    package = sys.modules["tau2"] = importlib.util.module_from_spec(spec)
    begun = False

    def complete(name: str) -> Any:
        nonlocal begun
        if _importing or (name.startswith("__") and name != "__all__"):
            raise AttributeError(name)
        with _completing:
            if not begun:
                begun = True
                loader.exec_module(package)
        return object.__getattribute__(package, name)

    vars(package)["__getattr__"] = complete
    return package
