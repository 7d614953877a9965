"""Importing an SDK's client without the thousands of types that its package would bring.

The packages listed here are created, but their `__init__` is put off. They then leave
`sys.modules`, so whoever imports one later completes it by an ordinary import.
"""

import contextlib
import importlib
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_PUT_OFF = {"openai": ("openai", "openai.types", "openai.lib"), "anthropic": ("anthropic",)}
_CLIENTS = {"openai": "OpenAI", "anthropic": "Anthropic"}
_HOMES = {
    "DefaultHttpxClient": "_base_client",
    "APIError": "_exceptions",
    "APIStatusError": "_exceptions",
}
_lean: dict[str, ModuleType] = {}


def sdk_for(protocol: str) -> ModuleType:
    name = _name(protocol)
    return _lean.get(name) or importlib.import_module(name)


def client_class(sdk: ModuleType) -> Any:
    return getattr(sdk, _CLIENTS[sdk.__name__])


def import_lean(protocol: str) -> None:
    """Steps aside, leaving nothing behind, for an SDK that is laid out otherwise."""
    name = _name(protocol)
    # The package's `__init__` is what reads the variable that turns its logging on.
    if name in _lean or name in sys.modules or f"{name.upper()}_LOG" in os.environ:
        return
    before, packages = set(sys.modules), {}
    try:
        for each in _PUT_OFF[name]:
            spec = importlib.util.find_spec(each)
            assert spec
            packages[each] = sys.modules[each] = importlib.util.module_from_spec(spec)
        for needed, home in ({_CLIENTS[name]: "_client"} | _HOMES).items():
            found = getattr(importlib.import_module(f"{name}.{home}"), needed)
            setattr(packages[name], needed, found)
    except Exception:
        for each in sys.modules.keys() - before:
            if each.partition(".")[0] == name:
                del sys.modules[each]
        return
    for each, package in packages.items():
        del sys.modules[each]
        _complete_on_use(package)
    sys.meta_path.insert(0, _SamePackages(packages))
    _lean[name] = packages[name]


def import_old_httpx() -> None:
    """openai looks into this module on every request, and fails while a thread is importing it."""
    if "httpx" not in sys.modules:
        sys.modules["httpx._main"] = None  # type: ignore[assignment]  # its slow, optional CLI
        with contextlib.suppress(ImportError):
            importlib.import_module("httpx")
        del sys.modules["httpx._main"]


def _name(protocol: str) -> str:
    return "anthropic" if protocol == "anthropic" else "openai"


def _complete_on_use(package: ModuleType) -> None:
    def complete(attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return getattr(importlib.import_module(package.__name__), attribute)

    def reuse(_: ModuleSpec) -> ModuleType:
        vars(package).pop("__getattr__", None)
        return package

    vars(package)["__getattr__"] = complete
    vars(package.__loader__)["create_module"] = reuse


class _SamePackages:
    """A new package object would lack the submodules that are loaded already."""

    def __init__(self, packages: dict[str, ModuleType]) -> None:
        self._packages = packages

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return self._packages[name].__spec__ if name in self._packages else None
