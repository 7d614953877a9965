"""Every change that we make to tau2, and each of its internals that we rely on.

A missing target is a usage error. Only a shortcut steps aside instead, as `shortcut_guards.py`
decides.
"""

import functools
from typing import Any

from pytest_taubench.engine import environments
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.engine.inspection.shortcut_guards import DEFERRED_IMPORTS
from pytest_taubench.engine.patches import (
    calculator,
    grep,
    knowledge,
    patching,
    sandbox,
    stored_outputs,
)
from pytest_taubench.engine.patches.patching import Feature, Patch
from pytest_taubench.engine.playing import generate
from pytest_taubench.engine.shortcuts import caches, databases

_REUSED = "a search that is reused needs no vector, of its query or of the documents"
_OUR_MODELS = "its requests go to our models, not to litellm"
_RETRIEVAL = "domains.banking_knowledge.retrieval"
_RERANKER = "knowledge.postprocessors.pointwise_llm_reranker"
_QUERY_ENCODER = "knowledge.input_preprocessors.embedding_encoder"


def _never_cached(*_: object) -> None:
    return None


def _with_own_vpn(
    _: TrialContext, original: Any, toolkit: Any, *arguments: Any, **keywords: Any
) -> None:
    original(toolkit, *arguments, **keywords)
    toolkit.default_vpn_details = toolkit.default_vpn_details.model_copy()


PATCHES = (
    Patch("agent.llm_agent:generate", _OUR_MODELS, generate.for_participant),
    Patch("user.user_simulator:generate", _OUR_MODELS, generate.for_participant),
    Patch("evaluator.evaluator_nl_assertions:generate", _OUR_MODELS, generate.for_judge),
    Patch(
        "evaluator.evaluator:registry",
        "grading builds its environments as the trial does",
        installer=environments.install_grading_registry,
    ),
    Patch(
        "environment.environment:Environment.set_state",
        "a reworded error, or a read that tau2 0.2 makes again, must not stop grading",
        stored_outputs.set_state,
    ),
    Patch(
        "environment.toolkit:GenericToolKit.calculate",
        "it and the domains' own call eval, which one huge power hangs",
        installer=calculator.install,
    ),
    Patch("utils.utils:DATA_DIR", "`loading.point_at` moves the paths under it to our data"),
    Patch("registry:registry._domains", "`user_patches` looks there for a replaced constructor"),
    Patch(
        "orchestrator.orchestrator:Orchestrator.step", "a watched conversation is shown after each"
    ),
    Patch("agent.llm_agent:LLMSoloAgent", "in solo mode, an own agent must be given this base"),
    Patch(
        "environment.environment:Environment._is_mutating_tool",
        "it says which calls grading makes again",
        feature="tau3",
    ),
    Patch(
        "domains.telecom.user_tools:TelecomUserTools.default_vpn_details",
        "each trial gets a copy of it",
        feature="telecom",
    ),
    Patch(
        "domains.telecom.user_tools:TelecomUserTools.__init__",
        "all trials would share one VPN, which any of them may break",
        _with_own_vpn,
        feature="telecom",
    ),
    *(
        Patch(
            f"{_RETRIEVAL}:{name}",
            "its cache of documents is not keyed by the data",
            _never_cached,
            feature="banking",
        )
        for name in ("get_cached_docs", "set_cached_docs")
    ),
    Patch(
        f"{_RETRIEVAL}:RETRIEVAL_VARIANTS",
        "`loading.point_at` moves their prompts' paths to our data",
        feature="banking",
    ),
    Patch(
        "knowledge.sandbox_manager:SandboxManager",
        "the shell gets no key, can be interrupted and leaves nothing behind",
        sandbox.Shell,
        feature="banking",
    ),
    *(
        Patch(
            f"knowledge.sandbox_manager:SandboxManager.{name}",
            "our shell refuses and cleans what tau2's does",
            feature="banking",
        )
        for name in ("_has_escape_pattern", "_sanitize_output")
    ),
    Patch(
        "knowledge.retrievers.grep_retriever:GrepRetriever.retrieve",
        "one pattern of the agent's can hold the interpreter for hours",
        grep.retrieve,
        feature="search",
    ),
    Patch(
        "knowledge:_ensure_registered",
        "a missing extra is found at the start, and not by several threads at once",
        installer=knowledge.register_components,
        feature="search",
    ),
    *(
        Patch(f"{module}:OpenAI", _OUR_MODELS, knowledge.openai_client, feature="search")
        for module in (
            "knowledge.embedders.openai_embedder",
            "knowledge.embedders.openrouter_embedder",
            _RERANKER,
        )
    ),
    Patch(
        f"{_RERANKER}:ThreadPoolExecutor",
        "an executor's threads are waited for, even after Ctrl-C",
        knowledge.daemon_pool,
        feature="search",
    ),
    Patch(
        "knowledge.document_preprocessors.embedding_indexer:get_embeddings_cache",
        "its cache ignores the endpoint and the model that really served",
        knowledge.embeddings_cache,
        feature="search",
    ),
    Patch(
        f"{_QUERY_ENCODER}:EmbeddingEncoder.process",
        _REUSED,
        knowledge.encode_query,
        feature="search",
    ),
    Patch(
        "knowledge.retrievers.cosine_retriever:CosineRetriever.retrieve",
        _REUSED,
        knowledge.retrieve,
        feature="search",
    ),
    *(
        Patch(
            f"{_QUERY_ENCODER}:{name}",
            "its cache ignores the endpoint and the model that really served",
            _never_cached,
            feature="search",
        )
        for name in ("get_cached_query_embedding", "cache_query_embedding")
    ),
    # The shortcuts. The first ones must act while tau2 loads, so `shortcuts/imports.py` makes them.
    Patch("__init__", "it is not run until something in it is used", shortcut="lazy_package"),
    *(
        Patch(module, f"it imports {' and '.join(libraries)} only on use", shortcut=shortcut)
        for module, (shortcut, libraries) in DEFERRED_IMPORTS.items()
    ),
    Patch(
        "environment.toolkit:as_tool",
        "a tool's signature is parsed once",
        caches.tool,
        shortcut="tool_cache",
    ),
    Patch(
        "environment.toolkit:ToolKitBase.tools",
        "it rebuilds its table of every tool, several times for each call",
        caches.tool_table,
        shortcut="tool_cache",
    ),
    Patch(
        "orchestrator.orchestrator:Orchestrator.get_trajectory",
        "it copies each message twice, only to number it",
        caches.numbered_messages,
        shortcut="message_copies",
    ),
    Patch(
        "environment.environment:deepcopy",
        "set_state copies the conversation only to pop from it",
        caches.shallow_messages,
        shortcut="message_copies",
    ),
    *(
        Patch(
            "environment.toolkit:ToolKitBase.get_db_hash",
            "only the records that changed need comparing",
            databases.hash_of_changes,
            shortcut=name,
        )
        for name in databases.SHARED_TABLES
    ),
    Patch(
        "domains.banking_knowledge.environment:get_knowledge_base",
        "the documents are read once",
        caches.knowledge_base,
        feature="banking",
        shortcut="banking_index",
    ),
    Patch(
        "knowledge.pipeline:RetrievalPipeline.index_documents",
        "each index is built once",
        caches.index,
        feature="banking",
        shortcut="banking_index",
    ),
)


@functools.cache
def install(feature: Feature) -> None:
    patching.apply([patch for patch in PATCHES if patch.feature == feature])
