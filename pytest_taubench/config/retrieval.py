"""Banking's retrieval variants, and what each one needs."""

from dataclasses import dataclass
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench.config import values

VARIANTS = (
    "no_knowledge",
    "full_kb",
    "golden_retrieval",
    "grep_only",
    "terminal_use",
    "terminal_use_write",
    "alltools",
    "alltools-qwen",
    *(
        search + extra
        for search in ("bm25", "openai_embeddings", "qwen_embeddings")
        for extra in ("", "_grep", "_reranker", "_reranker_grep")
    ),
)
DEFAULT_KWARGS: Json = {
    "top_k": 10,
    "grep_top_k": 10,
    "case_sensitive": False,
    "reranker_min_score": 5,
}


@dataclass(frozen=True)
class Retrieval:
    variant: str
    kwargs: Json

    @property
    def embeds(self) -> bool:
        return "embeddings" in self.variant or self.variant.startswith("alltools")

    @property
    def searches(self) -> bool:
        return self.embeds or self.variant.startswith(("bm25", "grep"))

    @property
    def reranks(self) -> bool:
        return "reranker" in self.variant

    @property
    def has_shell(self) -> bool:
        return self.variant.startswith(("terminal_use", "alltools"))


def parse_retrieval(variant: Any, kwargs: Any) -> Retrieval:
    checked = dict(DEFAULT_KWARGS)
    for key, value in values.table("retrieval_kwargs", kwargs, DEFAULT_KWARGS).items():
        name = f"retrieval_kwargs.{key}"
        if value is None:
            continue
        if type(value) is not type(DEFAULT_KWARGS[key]):
            kind = "true or false" if key == "case_sensitive" else "a whole number"
            raise values.invalid(name, kind, value)
        if key != "case_sensitive":
            values.integer(name, value, *((0, 10) if key == "reranker_min_score" else (1, 10_000)))
        checked[key] = value
    return Retrieval(values.choice("retrieval variant", variant, VARIANTS), checked)
