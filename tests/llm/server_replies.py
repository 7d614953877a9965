"""What servers answer, in the words of the sources that `llm/errors/server_errors.py` names for each row."""

import json

from tests.support.server import Http, error

BAD_CALL = '<function=get_user_details>{"user_id": "x"'
GROQ_MALFORMED = error(
    400,
    "Failed to call a function. Please adjust your prompt.",
    type="invalid_request_error",
    code="tool_use_failed",
    failed_generation=BAD_CALL,
)
LLAMA_MALFORMED = error(
    500,
    f"Failed to parse tool call arguments as JSON: parse error; last read: {BAD_CALL}",
    code=500,
    type="server_error",
)
MODERATED = error(
    403,
    'This model requires moderation on OpenAI. Your input was flagged for "harassment"',
    code=403,
    metadata={"reasons": ["harassment"], "flagged_input": "..."},
)
VLLM_WITHOUT_PARSER = Http(
    400,
    {
        "object": "error",
        "message": '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set',
        "type": "BadRequestError",
        "code": 400,
    },
)
WANTS_RESPONSES = error(
    400,
    "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
    param="reasoning_effort",
)
NO_DEPLOYMENT = error(
    404, "The API deployment for this resource does not exist.", code="DeploymentNotFound"
)
NO_API_VERSION = error(404, "Resource not found", code="404")
FILTERED = {
    "openai-chat": Http(200, {"choices": [{"finish_reason": "content_filter", "index": 0}]}),
    "openai-responses": Http(
        200,
        {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}, "output": []},
    ),
    "anthropic": Http(200, {"content": [], "stop_reason": "refusal"}),
}
REFUSED = {
    "openai-chat": Http(
        200,
        {
            "choices": [
                {"finish_reason": "stop", "message": {"content": None, "refusal": "I won't."}}
            ]
        },
    ),
    "openai-responses": Http(
        200,
        {"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "I won't."}]}]},
    ),
    "anthropic": Http(
        200, {"content": [{"type": "text", "text": "I won't."}], "stop_reason": "refusal"}
    ),
}


def by_openrouter(status, inner):
    raw = inner if isinstance(inner, str) else json.dumps(inner.body)
    return error(status, "Provider returned error", code=status, metadata={"raw": raw})


def by_aws(status, kind, message):
    return Http(status, {"message": message}, {"x-amzn-ErrorType": f"{kind}:http://internal/"})


def by_google(status, message, *details):
    return Http(status, [error(status, message, code=status, details=details).body])


def each_of(status, *messages):
    return [error(status, message) for message in messages]


BY_ROW = {
    "malformed_call": [
        GROQ_MALFORMED,
        LLAMA_MALFORMED,
        by_openrouter(502, GROQ_MALFORMED),
        Http(200, f"event: error\ndata: {json.dumps(GROQ_MALFORMED.body)}\n\n"),
        error(500, "Failed to parse input at pos 12: the prompt is too long, please wait"),
        Http(500, {"error": "error parsing tool call: raw='{', err=unexpected end of JSON input"}),
        by_aws(424, "ModelErrorException", "Model produced invalid sequence as part of ToolUse."),
        *each_of(
            500,
            "XML syntax error on line 8: element <function> closed by </parameter>",
            "expected element type <function> but have <parameter>",
            "invalid character ']' after object key:value pair",
            'unexpected tokens remaining in message header: Some("to=functions.x")',
            "Invalid diff: now finding less tool calls!",
            "The model produced invalid content. Consider modifying your prompt.",
        ),
        error(400, "Unexpected token 12606 while expecting start token 200006"),
        error(200, "Upstream error from Groq: Failed to call a function.", code=502),
        error(502, "No.", metadata={"failed_generation": BAD_CALL}),
        Http(
            200,
            'data: {"choices": [{"native_finish_reason": "MALFORMED_FUNCTION_CALL"}], "error": {"code": 502, "message": "Provider returned error"}}\n\n',
        ),
    ],
    "output_filtered": [
        error(400, "Output blocked by content filtering policy", type="invalid_request_error"),
        error(400, "Output data may contain inappropriate content.", code="data_inspection_failed"),
    ],
    "input_moderated": [
        MODERATED,
        error(403, "Request blocked: prompt injection patterns detected"),
        error(
            400,
            "The response was filtered.",
            code="content_filter",
            innererror={"code": "ResponsibleAIPolicyViolation"},
        ),
        error(400, "Input data may contain inappropriate content.", code="data_inspection_failed"),
    ],
    "credit_held_by_other_requests": [
        Http(
            402,
            error(
                402,
                "This request would exceed your available credits given your current in-flight requests.",
            ).body,
            {"Retry-After": "1"},
        )
    ],
    "credit_held_with_no_header": [
        error(200, "This would exceed your credits given your in-flight requests.", code=402)
    ],
    "token_rate_as_quota": [
        error(
            429,
            "You exceeded your current quota. For details, see: https://help.aliyun.com/zh/model-studio/error-code#token-limit",
            code="insufficient_quota",
        ),
        error(
            429,
            "You exceeded your current quota.",
            code="insufficient_quota",
            help="https://help.aliyun.com/zh/model-studio/error-code#token-limit",
        ),
    ],
    "account_spent": [
        by_google(429, "Quota exceeded for metric: free_tier_requests, limit: 0, model: gemini"),
        error(429, "余额不足或无可用资源包,请充值。", code="1113"),
        Http(429, {"error": "you have reached your session usage limit"}),
        error(429, "You exceeded your current quota.", code="insufficient_quota"),
        error(400, "Your credit balance is too low to access the Anthropic API."),
        error(400, "You have reached your specified workspace API usage limits."),
        error(
            429,
            "Limit reached.",
            type="rate_limit_error",
            details={"error_code": "enforced_spend_limit_reached"},
        ),
        Http(
            429,
            {
                "code": "Some resource has been exhausted",
                "error": "Your team has either used all available credits or reached its monthly spending limit.",
            },
        ),
        error(
            400,
            "Budget has been exceeded! Current cost: 11, Max budget: 10",
            type="budget_exceeded",
        ),
    ],
    "payment_required": [
        error(402, "Insufficient Balance"),
        error(402, "This request requires more credits, or fewer max_tokens."),
    ],
    "daily_limit": [
        by_google(429, "Over quota.", {"violations": [{"quotaId": "RequestsPerDayPerProject"}]}),
        error(429, "Rate limit reached for model `x` on tokens per day (TPD)."),
        error(429, "Rate limit exceeded: free-models-per-day"),
    ],
    "larger_than_a_minutes_limit": [
        error(
            413,
            "Request too large for model `x` in organization `y` on tokens per minute (TPM): Limit 6000, Requested 9000, please reduce your message size and try again.",
            code="rate_limit_exceeded",
        ),
        error(
            429,
            "Request too large for x in organization y on tokens per min (TPM): Limit 30000, Requested 40000.",
            code="rate_limit_exceeded",
        ),
    ],
    "tools_only_on_responses": [
        WANTS_RESPONSES,
        error(404, "This model is only supported in v1/responses and not in v1/chat/completions."),
    ],
    "no_tool_parser": [
        VLLM_WITHOUT_PARSER,
        error(500, "tools param requires --jinja flag"),
        error(400, "registry.example/library/gemma3:latest does not support tools"),
        error(404, "No endpoints found that support tool use."),
    ],
    "no_such_deployment": [NO_DEPLOYMENT],
    "no_api_version": [NO_API_VERSION, error(400, "API version not supported", code="BadRequest")],
    "parameter_not_offered": [
        error(404, "No endpoints found that support the provided 'tool_choice' value."),
        error(500, "Unsupported param: tool_choice"),
    ],
    "forbidden_behind_a_gateway": [by_openrouter(403, "Request not allowed")],
    "throttled_as_403": [by_google(403, "Slow down.", {"reason": "RATE_LIMIT_EXCEEDED"})],
    "wrong_key": [
        error(401, "Incorrect API key provided"),
        by_aws(
            403, "ExpiredTokenException", "The security token included in the request is expired"
        ),
    ],
    "wrong_key_as_400": [
        error(400, "No connected db.", type="no_db_connection"),
        Http(
            400,
            [
                {
                    "error": {
                        "code": 400,
                        "message": "API key not valid. Please pass a valid API key.",
                        "status": "INVALID_ARGUMENT",
                    }
                }
            ],
        ),
        Http(
            400,
            {
                "code": "Client specified an invalid argument",
                "error": "Incorrect API key provided: xa***.",
            },
        ),
    ],
    "unknown_model": [
        error(404, "The model `x` does not exist", code="model_not_found"),
        error(400, "Invalid model name passed in model=x"),
        by_aws(400, "ValidationException", "The provided model identifier is invalid."),
    ],
    "wrong_address": [Http(404, {"detail": "Not Found"}), Http(405, "<html>"), Http(308, "")],
    "not_implemented": [error(501, "This server does not support embeddings.")],
    "too_many_at_once": [
        error(429, "High concurrency usage of this API, please reduce concurrency.", code="1302")
    ],
    "shared_cache_full": [error(500, "Context size has been exceeded.")],
    "throttled": [
        by_google(429, "Over quota.", {"violations": [{"quotaId": "InputTokensPerMinute"}]}),
        error(429, "Too many tokens, please wait before trying again."),
        Http(
            429,
            [
                {
                    "error": {
                        "code": 429,
                        "message": "You exceeded your current quota, please check your plan and billing details.",
                        "status": "RESOURCE_EXHAUSTED",
                    }
                }
            ],
        ),
        error(498, "Flex tier capacity exceeded.", code="capacity_exceeded"),
        error(529, "Overloaded", type="overloaded_error"),
        Http(
            200,
            'data: {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}\n\n',
        ),
        by_openrouter(400, error(429, "Slow down", type="rate_limit_error")),
    ],
    "overloaded": [by_google(503, "The model is overloaded. Please try again later.")],
    "throttled_as_400": [by_aws(400, "ThrottlingException", "Too many tokens.")],
    "overflow_by_type": [
        error(400, "Too much.", code="context_length_exceeded"),
        error(400, "Prompt 超长", code="1261"),
        error(500, "litellm.ContextWindowExceededError: too much"),
    ],
    "overflow": [
        *each_of(
            400,
            "This model's maximum context length is 8192 tokens. However, your request has 9000 input tokens.",
            "Your input exceeds the context window of this model.",
            "request (9010 tokens) exceeds the available context size (8192 tokens), try increasing it",
            "The input token count (1200000) exceeds the maximum number of tokens allowed",
            "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
            "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
            "input length and `max_tokens` exceed context limit: 201000 + 8192 > 200000",
            "Input is too long for requested model.",
            "max_tokens must be at least 1, got -123.",
            "Prompt exceeds max length",
            "This model's maximum prompt length is 131072 but the request contains 140000 tokens.",
            "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
            "The prompt is too long: 140000, model maximum context length: 131071",
            "invalid params, context window exceeds limit",
            "the input token count is 135538 but model only supports up to 131072",
            "However, the model is loaded with context length of only 4096 tokens",
            "model max length exceeded, max length:8192",
            "Prompt has 9000 tokens, but the configured context size is 8192 tokens",
            "Input prompt (2664 tokens) is too long and exceeds limit of 2048",
        ),
        error(
            422, "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens"
        ),
        by_openrouter(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        by_openrouter(502, error(400, "prompt is too long", type="invalid_request_error")),
    ],
    "wants_an_adaptation": [error(500, "Jinja Exception: No user query found in messages.")],
    "try_again": [
        error(408, "Request timed out"),
        by_aws(424, "ModelErrorException", "Try your request again."),
    ],
    "bad_request": [
        *each_of(
            400,
            "Invalid schema for function 'f'",
            "tool_choice value as required is enabled only for api versions 2024-06-01 and later",
            "The model returned the following errors: Tool reference 'x' not found",
        ),
        error(
            400, "`top_k` is not supported in API version 2026-10-21", type="invalid_request_error"
        ),
        Http(413, "Request Entity Too Large"),
        Http(
            422,
            {
                "detail": [
                    {
                        "loc": ["body", "x"],
                        "msg": "Field required",
                        "input": "my prompt is too long",
                    }
                ]
            },
        ),
    ],
    "server_failed": [
        error(503, "Too many tokens, please wait"),
        error(503, "Too many tokens are being processed"),
        *each_of(
            500,
            "context deadline exceeded",
            "An unexpected error occurred. Received Model Group=kimi-k2-thinking",
            "Unknown error while serving 'grok-4-fast-reasoning'",
            "invalid character '<' looking for beginning of value",
        ),
        Http(502, "<html>Bad Gateway</html>"),
    ],
}
