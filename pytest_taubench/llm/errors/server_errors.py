"""What servers' errors mean. The first row that fits decides, so the narrow ones come first.

A source such as `owner/name#1` is an issue on GitHub. `tests/llm/server_replies.py` has each row's
replies as those sources quote them.
"""

import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from pytest_taubench.llm.errors.adaptations import ADAPTATIONS
from pytest_taubench.llm.errors.echo import Echo
from pytest_taubench.llm.exchange import Reply
from pytest_taubench.schema.faults import FaultKind

# What a rate limit asks of the whole run: fewer requests a second, or fewer at once.
Pressure = Literal["rate", "in_flight"]

_ANY = range(200, 600)
_CLIENT = range(400, 500)
_INVALID = (200, 400, 413, 422)  # 200 is an error in the body that does not give its status
_INVALID_OR_CRASHED = (*_INVALID, 500)  # a chat template's exception is a 500 on some servers


@dataclass(frozen=True)
class Meaning:
    kind: FaultKind
    fix: str = ""  # may hold the model's {id}
    pressure: Pressure | None = None
    is_about_the_key: bool = False


@dataclass(frozen=True)
class Row:
    """A kind of server error. Its status must fit, and one of its codes or its wording, if any."""

    name: str
    meaning: Meaning
    source: str
    statuses: Container[int]
    codes: tuple[str, ...] = ()  # or types, in lower case
    wording: str = ""
    has_retry_after: bool = False

    def fits(
        self, status: int, codes: list[str], message: str, retry_after: float, echo: Echo | None
    ) -> bool:
        if status not in self.statuses or (self.has_retry_after and not retry_after):
            return False
        if not self.codes and not self.wording:
            return True
        has_code = any(code.lower() in self.codes for code in codes)
        found = re.finditer(self.wording, message, re.IGNORECASE) if self.wording else ()
        return has_code or any(not (echo and echo.is_quoted(each)) for each in found)


THROTTLED = Meaning("unavailable", pressure="rate")
CROWDED = Meaning("unavailable", pressure="in_flight")
TRANSIENT = Meaning("unavailable")
SPENT = Meaning("refused", "Check the account's credit and its limits.")
WRONG_KEY = Meaning("refused", is_about_the_key=True)
NO_TOOL_PARSER = Meaning(
    "bad_parameter",
    "The model must be served with tool calls. vLLM needs --enable-auto-tool-choice and "
    "--tool-call-parser, SGLang --tool-call-parser, and llama.cpp --jinja.",
)

ROWS = (
    # These come first, since their messages quote the model, which may have written anything.
    Row(
        "malformed_call",
        Meaning("malformed_arguments"),
        "Groq: groq/groq-typescript#28; llama.cpp: ggml-org/llama.cpp#22072; "
        "Ollama: ollama/ollama#17638, #16810 and #17647; vLLM: vllm-project/vllm#51977; "
        "Bedrock's guide to ModelErrorException",
        _ANY,
        ("tool_use_failed", "output_parse_failed", "malformed_function_call", "failed_generation"),
        r"failed to parse (tool.?call|function.?call|input at pos)|error parsing tool call"
        r"|tool_use_failed|tool call validation failed|malformed.function.call"
        r"|invalid sequence as part of tooluse|model produced output that does not match"
        r"|model (generated|produced) .{0,30}((tool|function).call|invalid content|not be parsed)"
        r"|failed to call a function|failed_generation|but model called a tool"
        r"|xml syntax error|failed to parse xml|expected element type <"
        r"|^invalid character .{3,6} (after (object|array)|in string)|now finding less tool calls"
        r"|unexpected tokens remaining in message header|while expecting start token",
    ),
    Row(
        "output_filtered",
        Meaning("content_filter"),
        "Anthropic's help centre; DashScope's error codes",
        _INVALID,
        wording=r"output (was )?blocked by content filter|output data may contain inappropriate",
    ),
    Row(
        "input_moderated",
        Meaning("moderation"),
        "OpenRouter's error reference; Azure's guide to content filtering; DashScope's error codes",
        (*_INVALID, 403, 451),
        (
            "content_filter",
            "content_policy_violation",
            "responsibleaipolicyviolation",
            "data_inspection_failed",
            "moderation",
        ),
        r"requires moderation|(was|been) flagged|flagged (for|as|by)|content management policy"
        r"|content violates|contentpolicyviolation|content exists risk|request blocked"
        r"|violated guardrail|limited access to this content|unsafe or sensitive content",
    ),
    # Passing limits that read as an empty account.
    Row(
        "credit_held_by_other_requests",
        CROWDED,
        "OpenRouter: macanderson/stella#4380",
        (402,),
        has_retry_after=True,
    ),
    Row(
        "credit_held_with_no_header",
        CROWDED,
        "The same, where it comes in a stream or through a gateway",
        (402,),
        wording=r"in[ _-]flight",
    ),
    Row(
        "token_rate_as_quota",
        THROTTLED,
        "DashScope's error codes",
        (429,),
        wording=r"token-limit|allocated quota exceeded|throttling\.(allocation|rate)quota",
    ),
    Row(
        "account_spent",
        SPENT,
        "OpenAI's, DeepSeek's and xAI's error codes; Anthropic: anthropics/claude-code#2127; "
        "LiteLLM's guide to budgets; Gemini, Ollama and GLM: continuedev/continue#10062, #11444 "
        "and #11823",
        (*_INVALID, 403, 412, 429),
        (
            "insufficient_quota",
            "enforced_spend_limit_reached",
            "billing_error",
            "billing_hard_limit_reached",
            "billing_not_active",
            "budget_exceeded",
            "arrearage",
            "exceeded_current_quota_error",
            "usage_limit_reached",
            "1113",
        ),
        r"insufficient[_ ](quota|balance|credits|funds)|credit balance is too low|api usage limits"
        r"|spend(ing)? limit|all available credits|budget has been exceeded|exceededbudget"
        r"|key limit exceeded|credits are depleted|(session|weekly|monthly) usage limit"
        r"|for metric: \S+ limit: 0\b",
    ),
    Row("payment_required", SPENT, "OpenRouter's and DeepSeek's error codes", (402,)),
    Row(
        "daily_limit",
        SPENT,
        "Groq's, Gemini's and OpenRouter's guides to rate limits",
        (429,),
        wording=r"per[ _-]?day",
    ),
    Row(
        "larger_than_a_minutes_limit",
        Meaning("bad_request", "No wait can help: raise the account's limit of tokens a minute."),
        "Groq's (413) and OpenAI's (429) guides to rate limits",
        (413, 429),
        wording=r"request too large.{0,200}per min|too large.{0,200}\btpm\b",
    ),
    Row(
        "tools_only_on_responses",
        Meaning("bad_parameter", 'Give this model api_protocol = "openai-responses".'),
        "OpenAI: BerriAI/litellm#34569",
        (400, 404, 422),
        wording=r"(use|only supported in|only available (in|on|through)) "
        r".{0,12}(v1/responses|responses api)",
    ),
    Row(
        "no_tool_parser",
        NO_TOOL_PARSER,
        "vLLM's guide to tool calling; llama.cpp's server; Ollama; OpenRouter",
        (*_INVALID_OR_CRASHED, 404, 501),
        wording=r"--enable-auto-tool-choice|--tool-call-parser|requires --jinja"
        r"|(does not|doesn't) support (tools|tool use|(tool|function) call)|that support tool use"
        r"|(tools|tool use|(tool|function) calling) (is|are) not (supported|enabled)",
    ),
    Row(
        "no_such_deployment",
        Meaning("refused", "On Azure, id is the name of a deployment, and {id!r} names none."),
        "Azure OpenAI's REST reference",
        (404,),
        ("deploymentnotfound",),
        r"deployment.{0,60}(does not exist|not found)",
    ),
    Row(
        "no_api_version",
        Meaning(
            "refused",
            'On Azure, give provider = "azure" and a base_url with no path, or check the '
            "URL's path and its api-version.",
        ),
        "Azure OpenAI's REST reference",
        (400, 404),
        ("missingapiversionparameter",),
        r"api[ -]version[^\[]{0,30}(not supported|required|missing|invalid)"
        r"|(missing|invalid|unsupported) api[ -]version|^resource not found \[404",
    ),
    # Their statuses would otherwise read as a wrong key, a wrong address or a passing failure.
    Row(
        "wants_an_adaptation",
        Meaning("bad_request"),
        "llm/errors/adaptations.py",
        (*_INVALID_OR_CRASHED, 404),
        wording="|".join(adaptation.wording for adaptation in ADAPTATIONS),
    ),
    Row(
        "parameter_not_offered",
        Meaning("bad_request"),
        "OpenRouter's guide to provider routing; llama.cpp's server",
        (404, 500),
        wording=r"no endpoints found that (support the provided|can handle)|unsupported param",
    ),
    Row(
        "forbidden_behind_a_gateway",
        Meaning("bad_request"),
        "OpenRouter's error reference",
        (403,),
        wording=r"^provider returned error",
    ),
    Row("throttled_as_403", THROTTLED, "Google's API errors", (403,), ("rate_limit_exceeded",)),
    Row("wrong_key", WRONG_KEY, "RFC 9110", (401, 403)),
    Row(
        "wrong_key_as_400",
        WRONG_KEY,
        "Gemini's and xAI's error codes; AWS's common errors; a LiteLLM proxy with no database",
        _INVALID,
        (
            "api_key_invalid",
            "expiredtoken",
            "expiredtokenexception",
            "expired_key",
            "no_db_connection",
        ),
        r"(invalid|incorrect|expired)[ _](x-)?api[ _-]key|api key (not valid|expired)",
    ),
    Row(
        "unknown_model",
        Meaning("refused", "Check that the server offers a model named {id!r}."),
        "OpenAI's, OpenRouter's, Mistral's and Groq's error codes; Bedrock's troubleshooting guide",
        (400, 404, 410, 422),
        ("model_not_found", "invalid_model", "model_decommissioned", "model_not_available"),
        r"(unknown|invalid|no such) model(?! input)|model(?! returned).{0,80}(not found|not exist)"
        r"|not a valid model|model identifier is invalid|on-demand throughput isn",
    ),
    Row("wrong_address", Meaning("refused"), "RFC 9110", (*range(300, 400), 404, 405, 407, 410)),
    Row("not_implemented", Meaning("refused"), "RFC 9110", (501,)),
    Row(
        "too_many_at_once",
        CROWDED,
        "GLM's and Moonshot's error codes",
        (429,),
        wording=r"concurren|in[ _-]flight|parallel requests",
    ),
    Row(
        "shared_cache_full",
        CROWDED,
        "llama.cpp's server, where a request that is too long by itself gets a 400",
        (200, 500),
        wording=r"context size has been exceeded",
    ),
    Row("throttled", THROTTLED, "RFC 6585; Groq's (498) and Anthropic's (529)", (429, 498, 529)),
    Row("overloaded", THROTTLED, "Gemini's error codes", (503,), wording="overloaded|high demand"),
    Row(
        "throttled_as_400",
        THROTTLED,
        "AWS's common errors",
        _INVALID,
        ("throttlingexception",),
        r"rate.?limit|per minute|throttl|please wait",
    ),
    Row(
        "overflow_by_type",
        Meaning("context_overflow"),
        "OpenAI's error codes; llama.cpp's server; LiteLLM's exceptions; GLM's error codes",
        _ANY,
        (
            "context_length_exceeded",
            "context_window_exceeded",
            "exceed_context_size_error",
            "tokens_limit_reached",
            "1261",
        ),
        r"ContextWindowExceededError",
    ),
    Row(
        "overflow",
        Meaning("context_overflow"),
        "Each server's own words; vLLM's negative max_tokens: vllm-project/vllm#20409",
        _INVALID,
        wording=r"context[ _-]?(length|window|size|limit)[ _-]? ?(\w+ ){0,4}exceed"
        r"|(exceed\w*|longer than|larger than|greater than|too (long|large) for)[ _].{0,60}"
        r"(context[ _](length|window|size|limit)|max\w*[ _](model|seq\w*|prompt|input)[ _]len)"
        r"|maximum (context|prompt|input) length|(prompt|input) (is |was )?too (long|large)"
        r"|(input|prompt|requested) (token count|length|tokens).{0,40}exceed"
        r"|too many (input )?tokens|`inputs` tokens \+|`inputs` must have less"
        r"|reduce the length of the (messages|prompt)|range of input length"
        r"|exceeded model token limit|context length (is|of) only|overflows the"
        r"|but (the )?model only supports up to|max length exceeded|configured context size is"
        r"|prompt \(\d+ tokens\) is too long|max_prompt_tokens|must be less than max_seq_len"
        r"|prompt exceeds max|max\w*_tokens must be at least \d+, got -\d",
    ),
    Row("try_again", TRANSIENT, "RFC 9110; nginx's 499", (408, 409, 424, 425, 499)),
    Row("bad_request", Meaning("bad_request"), "RFC 9110", _CLIENT),
    Row("server_failed", TRANSIENT, "RFC 9110", range(1000)),
)

# Why a reply in a 200 ended, where that is a fault. Each is looked for within the reason.
STOP_REASONS: dict[str, FaultKind] = {
    "malformed_function_call": "malformed_arguments",  # Gemini: pydantic/pydantic-ai#631
    "malformed_tool_use": "malformed_arguments",  # Bedrock
    "content_filter": "content_filter",  # OpenAI, Azure, Gemini, Bedrock
    "refusal": "content_filter",  # Anthropic
    "guardrail_intervened": "content_filter",  # Bedrock
    "sensitive": "content_filter",  # GLM
    **dict.fromkeys(  # Gemini's own, which some gateways pass on
        ("safety", "recitation", "blocklist", "prohibited_content", "spii"), "content_filter"
    ),
    "model_context_window_exceeded": "context_overflow",  # Anthropic, GLM
}


def row_for(
    status: int, codes: list[str], message: str, retry_after: float, echo: Echo | None = None
) -> Row:
    return next(row for row in ROWS if row.fits(status, codes, message, retry_after, echo))


def note_stop_reasons(reply: Reply, *reasons: object) -> None:
    """Give the reply the fault that one of its reasons for ending names."""
    for word, kind in STOP_REASONS.items():
        for reason in reasons:
            if isinstance(reason, str) and word in reason.lower():
                reply.fault, reply.why = kind, f"it ended with {reason[:100]!r}"
                return


def note_declined(reply: Reply, words: object) -> None:
    """Mark a reply that the model declined, which OpenAI says in the place of the content."""
    if words and isinstance(words, str) and reply.is_empty:
        reply.text = words
        reply.fault, reply.why = "content_filter", f"it refused with {words[:100]!r}"
