"""Which shortcuts a run gets, and why it does not get the others."""

from collections.abc import Iterable

from pytest_taubench.config.settings import Settings
from pytest_taubench.engine.inspection.shortcut_guards import guard_failure
from pytest_taubench.engine.inspection.user_patches import are_only_to_prompts, is_as_shipped
from pytest_taubench.engine.shortcuts import databases, imports
from pytest_taubench.schema.domain import Domain
from pytest_taubench.schema.manifest import ShortcutName, Shortcuts

TURNED_OFF = "--taubench-no-shortcuts was given"
_PATCHED = "your code has patched tau2's tools or grading"
_WHILE_IMPORTING: tuple[ShortcutName, ...] = ("lazy_package", "lazy_litellm", "lazy_libraries")


def shortcuts_for(settings: Settings, domains: list[Domain]) -> Shortcuts:
    shortcuts = Shortcuts()
    for name in _wanted(domains):
        if reason := _why_not(name, settings):
            shortcuts.not_applied[name] = reason
        else:
            shortcuts.applied.append(name)
    return shortcuts


def note_patches_in_play(shortcuts: Shortcuts, patches: Iterable[str]) -> None:
    """Withdraw the shortcuts that some trial lacked, as the patches in its record show."""
    if are_only_to_prompts(patches):
        return
    for name in list(shortcuts.applied):
        if name not in (*_WHILE_IMPORTING, "forked_workers"):
            shortcuts.applied.remove(name)
            shortcuts.not_applied[name] = _PATCHED


def shortcut_notices(shortcuts: Shortcuts, settings: Settings) -> list[str]:
    """Write a sentence for each reason. What the user turned off needs none."""
    if settings.no_shortcuts:
        return []
    by_reason: dict[str, list[str]] = {}
    for name, reason in shortcuts.not_applied.items():
        by_reason.setdefault(reason, []).append(name)
    return [
        f"shortcut not applied ({', '.join(names)}): {reason}. This costs time, not rewards."
        for reason, names in by_reason.items()
    ]


def _wanted(domains: list[Domain]) -> list[ShortcutName]:
    names: list[ShortcutName] = [*_WHILE_IMPORTING, "tool_cache", "message_copies"]
    for domain in domains:
        name = databases.shortcut_of(domain)
        if name and name not in names:
            names.append(name)
    if any(domain.has_knowledge_base for domain in domains):
        names.append("banking_index")
    return names


def _why_not(name: ShortcutName, settings: Settings) -> str | None:
    if settings.no_shortcuts:
        return TURNED_OFF
    if name in _WHILE_IMPORTING:
        if imports.comes_too_late():
            return "a conftest or a plugin imported tau2 first"
    elif not is_as_shipped():
        return _PATCHED
    return guard_failure(name)
