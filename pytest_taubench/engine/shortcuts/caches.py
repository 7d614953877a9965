"""Work that tau2 repeats for every environment, done once."""

import copy
import inspect
import threading
import weakref
from collections.abc import Callable
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.engine.context import TrialContext

_shared: dict[Any, Any] = {}
_building = threading.RLock()
_schemas: weakref.WeakKeyDictionary[type, dict[tuple[Any, ...], Json]] = weakref.WeakKeyDictionary()


def _once(key: Any, build: Callable[[], Any]) -> Any:
    if key not in _shared:
        with _building:
            if key not in _shared:
                _shared[key] = build()
    return _shared[key]


def tool(_: TrialContext, original: Any, method: Any, **predefined: Any) -> Any:
    """Parse a tool's signature once, and bind a copy to each toolkit."""
    if predefined or not inspect.ismethod(method):
        return original(method, **predefined)

    def unbound() -> Any:
        parsed = original(method)
        parsed._func = None
        return parsed, signature  # which keeps those ids from being given to other objects

    # A conftest may edit these in place, after a worker's cache was filled.
    function = method.__func__
    signature = (*function.__annotations__.values(), function.__defaults__)
    bound = copy.copy(_once((function, method.__doc__, *map(id, signature)), unbound)[0])
    vars(bound)["_func"] = method
    for name in ("raises", "examples", "info"):  # a user's own agent may change its tools
        vars(bound)[name] = copy.copy(vars(bound)[name])
    return bound


def tool_table(trial: TrialContext, original: Any, toolkit: Any) -> Any:
    if not type(toolkit).__module__.startswith("tau2."):  # a user's may change its tools
        return original(toolkit)
    if toolkit not in trial.tool_tables:
        trial.tool_tables[toolkit] = original(toolkit)
    return trial.tool_tables[toolkit]


def tool_schema(tool: Any) -> Json:
    """Return a tool's schema from a cache. tau2 spends a millisecond on each, for every request."""
    by_wording = _schemas.setdefault(tool.params, {})
    wording = (type(tool), tool.name, tool.short_desc, tool.long_desc)  # an agent may reword it
    if wording not in by_wording:
        by_wording[wording] = tool.openai_schema
    return by_wording[wording]


def numbered_messages(_: TrialContext, _original: Any, orchestrator: Any) -> list[Any]:
    turns = enumerate(orchestrator.trajectory)
    return [message.model_copy(update={"turn_idx": turn}) for turn, message in turns]


def shallow_messages(_: TrialContext, _original: Any, messages: list[Any]) -> list[Any]:
    copied = []
    for message in messages:
        # Tools may keep the lists that they are given, so the calls are still copied.
        if calls := getattr(message, "tool_calls", None):
            message = message.model_copy(update={"tool_calls": copy.deepcopy(calls)})
        copied.append(message)
    return copied


def knowledge_base(trial: TrialContext, original: Any) -> Any:
    return _once(("documents", trial.data), original)


def index(trial: TrialContext, original: Any, pipeline: Any, documents: list[Any]) -> None:
    def build() -> Any:
        original(pipeline, documents)
        return pipeline.state

    steps = repr(pipeline.config["document_preprocessors"])
    embedder = trial.settings.endpoints.get("embedding") if "embedding" in steps else None
    key = ("index", trial.data, steps, str(embedder.public()) if embedder else None)
    pipeline.state = dict(_once(key, build))
