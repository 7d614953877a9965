"""Work that tau2 repeats for every environment, done once."""

import copy
import functools
import inspect
import sys
import threading
from collections.abc import Callable
from typing import Any

from pytest_taubench.engine.context import TrialContext, current_trial, replace
from pytest_taubench.engine.shortcuts.known import is_known

_shared: dict[Any, Any] = {}
_building = threading.RLock()


def _once(key: Any, build: Callable[[], Any]) -> Any:
    if key not in _shared:
        with _building:
            if key not in _shared:
                _shared[key] = build()
    return _shared[key]


def _shortcut(holder: Any, name: str, faster: Callable[..., Any]) -> None:
    replace(holder, name, faster, when=lambda trial: not trial.settings.no_shortcuts)


@functools.cache
def install() -> None:
    toolkit = sys.modules["tau2.environment.toolkit"]
    if is_known("environment/tool.py", "environment/toolkit.py"):
        _shortcut(toolkit, "as_tool", _tool)
        _share_tool_lists(toolkit.ToolKitBase)
    if is_known("orchestrator/orchestrator.py", "environment/environment.py"):
        _shortcut(
            sys.modules["tau2.orchestrator.orchestrator"].Orchestrator, "get_trajectory", _numbered
        )
        # set_state copies the conversation only to pop from it.
        _shortcut(sys.modules["tau2.environment.environment"], "deepcopy", _shallow)


@functools.cache
def install_for_banking() -> None:
    if is_known("domains/banking_knowledge/retrieval.py", "knowledge/pipeline.py"):
        from tau2.knowledge.pipeline import RetrievalPipeline

        environment = sys.modules["tau2.domains.banking_knowledge.environment"]
        _shortcut(environment, "get_knowledge_base", _knowledge_base)
        _shortcut(RetrievalPipeline, "index_documents", _index)


def _tool(_: TrialContext, original: Any, method: Any, **predefined: Any) -> Any:
    """Parse a tool's signature once, and bind a copy to each toolkit."""
    if predefined or not inspect.ismethod(method):
        return original(method, **predefined)

    def unbound() -> Any:
        parsed = original(method)
        parsed._func = None
        return parsed

    tool = copy.copy(_once((method.__func__, method.__doc__), unbound))
    vars(tool)["_func"] = method
    for name in ("raises", "examples", "info"):  # a user's own agent may change its tools
        vars(tool)[name] = copy.copy(vars(tool)[name])
    return tool


def _share_tool_lists(toolkit_base: Any) -> None:
    """`tools` rebuilds its table of every tool, several times for each call."""
    build = toolkit_base.tools.fget

    def tools(toolkit: Any) -> Any:
        trial = current_trial.get()
        if not (
            trial
            and not trial.settings.no_shortcuts
            and type(toolkit).__module__.startswith("tau2.")
        ):
            return build(toolkit)
        if toolkit not in trial.tool_tables:
            trial.tool_tables[toolkit] = build(toolkit)
        return trial.tool_tables[toolkit]

    toolkit_base.tools = property(tools)


def _numbered(_: TrialContext, _original: Any, orchestrator: Any) -> list[Any]:
    turns = enumerate(orchestrator.trajectory)
    return [message.model_copy(update={"turn_idx": turn}) for turn, message in turns]


def _shallow(_: TrialContext, _original: Any, messages: list[Any]) -> list[Any]:
    # Tools may keep the lists that they are given, so the calls are still copied.
    return [
        message.model_copy(update={"tool_calls": copy.deepcopy(message.tool_calls)})
        if getattr(message, "tool_calls", None)
        else message
        for message in messages
    ]


def _knowledge_base(trial: TrialContext, original: Any) -> Any:
    return _once(("documents", trial.data), original)


def _index(trial: TrialContext, original: Any, pipeline: Any, documents: list[Any]) -> None:
    def build() -> Any:
        original(pipeline, documents)
        return pipeline.state

    steps = repr(pipeline.config["document_preprocessors"])
    embedder = trial.settings.endpoints.get("embedding") if "embedding" in steps else None
    pipeline.state = dict(
        _once(("index", trial.data, steps, str(embedder and embedder.public())), build)
    )
