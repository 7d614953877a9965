"""Applying the rows of `table.PATCHES`."""

import functools
import importlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pytest_taubench._util.errors import Refusal
from pytest_taubench.engine.context import current_trial
from pytest_taubench.engine.inspection.shortcut_guards import fits_the_engine
from pytest_taubench.schema.manifest import ShortcutName

# Only what a run needs is patched, since an engine may lack the rest.
Feature = Literal["core", "tau3", "telecom", "banking", "search"]


@dataclass(frozen=True)
class Patch:
    """A change to tau2. With no replacement or installer, it is made elsewhere or relied on."""

    target: str  # "module:name" or "module:Class.name", without the leading "tau2."
    reason: str
    # Called as replacement(trial, original, ...) inside our trials. Elsewhere tau2 is unchanged.
    replacement: Callable[..., Any] | None = None
    installer: Callable[[], None] | None = None  # for a change of another kind
    feature: Feature = "core"
    shortcut: ShortcutName | None = None


def apply(patches: Sequence[Patch]) -> None:
    """Apply all the patches or, if a target is missing, refuse and leave tau2 as it was."""
    wanted = [patch for patch in patches if _is_wanted(patch)]
    targets = [_find(patch) for patch in wanted]
    for patch, (holder, name) in zip(wanted, targets, strict=True):
        if patch.installer:
            patch.installer()
        elif patch.replacement:
            _replace(holder, name, patch.replacement, patch.shortcut)


def _is_wanted(patch: Patch) -> bool:
    if patch.shortcut is None:
        return True
    return patch.replacement is not None and fits_the_engine(patch.shortcut)


def _find(patch: Patch) -> tuple[Any, str]:
    """Find the module or class that holds the target, and the target's name in it."""
    module, _, path = patch.target.partition(":")
    *parents, name = path.split(".")
    try:
        holder = functools.reduce(getattr, parents, importlib.import_module(f"tau2.{module}"))
        getattr(holder, name)
    except (ImportError, AttributeError) as error:
        if isinstance(error, ImportError) and not (error.name or "").startswith("tau2"):
            raise
        raise Refusal(
            f"this engine has no tau2.{module}.{path}, which pytest-taubench needs "
            f"({patch.reason}). Install an engine that docs/reference/engines.md names, or upgrade "
            "pytest-taubench."
        ) from None
    return holder, name


def _replace(
    holder: Any, name: str, replacement: Callable[..., Any], shortcut: ShortcutName | None
) -> None:
    is_property = isinstance(inspect.getattr_static(holder, name), property)
    original = getattr(holder, name).fget if is_property else getattr(holder, name)

    @functools.wraps(original, updated=())
    def patched(*arguments: Any, **keywords: Any) -> Any:
        trial = current_trial.get()
        if trial is None or (shortcut and not trial.uses(shortcut)):
            return original(*arguments, **keywords)
        return replacement(trial, original, *arguments, **keywords)

    setattr(holder, name, property(patched) if is_property else patched)
