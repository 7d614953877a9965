"""Banking's retrieval variants, and what each one needs."""

from dataclasses import dataclass, fields
from typing import Any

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


@dataclass(frozen=True)
class RetrievalKwargs:
    top_k: int = 10
    grep_top_k: int = 10
    case_sensitive: bool = False
    reranker_min_score: int = 5


@dataclass(frozen=True)
class Retrieval:
    variant: str
    kwargs: RetrievalKwargs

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


def parse_variant(_name: str, given: Any) -> str:
    return values.choice("retrieval variant", given, VARIANTS)


def parse_kwargs(name: str, given: Any) -> RetrievalKwargs:
    table = values.table(name, given, [each.name for each in fields(RetrievalKwargs)])
    kwargs = {key: value for key, value in table.items() if value is not None}
    for key, value in kwargs.items():
        if key == "case_sensitive":
            if not isinstance(value, bool):
                raise values.invalid(f"{name}.{key}", "true or false", value)
        elif type(value) is not int:
            raise values.invalid(f"{name}.{key}", "a whole number", value)
        elif key == "reranker_min_score":
            values.integer(f"{name}.{key}", value, 0, 10)
        else:
            values.integer(f"{name}.{key}", value, 1, 10_000)
    return RetrievalKwargs(**kwargs)
