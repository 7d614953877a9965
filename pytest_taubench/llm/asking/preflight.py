"""One tiny request to each role, so that a wrong key, model or URL costs seconds."""

import contextlib
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import one_line
from pytest_taubench.config.endpoint import Endpoint, variable
from pytest_taubench.config.providers import PROVIDERS
from pytest_taubench.llm.asking.chat_model import ChatModel, ModelError, with_fix
from pytest_taubench.llm.asking.embeddings import embed
from pytest_taubench.llm.asking.negotiation import SMALLEST
from pytest_taubench.llm.errors.server_errors import NO_TOOL_PARSER
from pytest_taubench.llm.exchange import GREETING, Defaults, Reply, Request, chat_call
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.sending.sender import RetryPolicy
from pytest_taubench.llm.servers import Servers
from pytest_taubench.llm.trial_errors import TrialError
from pytest_taubench.schema.roles import other_name

RETRY_POLICY = RetryPolicy(retry_seconds=4.0, request_seconds=12.0, min_attempts=2)
TOOL = {
    "type": "function",
    "function": {
        "name": "get_order",
        "description": "Look up an order.",
        "parameters": {
            "type": "object",
            "properties": {"order_id": {"type": "string"}},
            "required": ["order_id"],
        },
    },
}
_PATH_OF_A_REQUEST = "/(chat/completions|responses|messages|embeddings)"
_MAX_TOKENS = 2048
_TASK = "Look up order 42 with the tool."


@dataclass(frozen=True)
class Probe:
    """A role's endpoint, and how the run will use it."""

    endpoint: Endpoint
    gets_tools: bool = False
    greets: bool = False  # as tau2's agent does before the user has spoken

    def request(self, text: str = "Reply with OK.", max_tokens: int | None = SMALLEST) -> Request:
        converses = self.endpoint.role in ("agent", "user")
        defaults = Defaults(
            temperature=None if self.endpoint.role == "reranker" else 0.0,
            seed=1 if converses else None,
            tool_choice="auto" if self.gets_tools else None,
            max_tokens=max_tokens,
            cache=converses,
        )
        messages = [GREETING] if self.greets else []
        messages.append({"role": "user", "content": text})
        return Request(messages, [TOOL] if self.gets_tools else [], defaults)


def check_all(
    probes: Iterable[Probe], servers: Servers, meter: Meter, meanwhile: Callable[[], None]
) -> None:
    """Check the roles side by side."""
    with ThreadPoolExecutor() as pool:
        try:
            checks = [pool.submit(check, probe, servers, meter) for probe in probes]
            meanwhile()
            for outcome in checks:
                outcome.result()
        except BaseException:
            meter.cancelled.set()
            raise


def check(probe: Probe, servers: Servers, meter: Meter) -> bool:
    """Tell whether the server answered, or was busy, which a run can wait out. Else refuse."""
    with contextlib.closing(ChatModel(probe.endpoint, RETRY_POLICY, servers)) as model:
        try:
            if probe.endpoint.role == "embedding":
                servers.set_dimensions(len(embed(model, ["OK"], meter)[0]))
            else:
                _ask(model, probe, meter)
        except ModelError as error:
            if error.last_error.meaning.pressure:
                return False
            if _is_an_agents_embedder(model, meter):
                return True
            fix = "" if error.fix else _likely_fix(model, probe, error, meter)
            raise Refusal(with_fix(error.message, fix)) from None
        except TrialError as error:
            raise Refusal(error.message) from None
    return True


def _ask(model: ChatModel, probe: Probe, meter: Meter) -> Reply:
    """Send the probe. Any reply shows that the server is well, even an empty or a malformed one."""
    try:
        return model.complete(probe.request(), meter)
    except ModelError as error:
        if error.kind != "bad_request":
            raise
        # Some reasoning models reject so low a limit, without naming it.
        return model.complete(probe.request(max_tokens=None), meter)


def _is_an_agents_embedder(model: ChatModel, meter: Meter) -> bool:
    """Try it, since no setting says which of `other_models` chat and which embed."""
    if not other_name(model.endpoint.role) or model.endpoint.vendor != "openai":
        return False
    try:
        embed(model, ["OK"], meter)
    except TrialError:
        return False
    return True


def _likely_fix(model: ChatModel, probe: Probe, error: ModelError, meter: Meter) -> str:
    endpoint, status, message = probe.endpoint, error.last_error.status, error.last_error.message
    if error.kind == "unreachable":  # the key's source has failed, and has said why
        return ""
    if status is None and "Timeout" in message:
        return "If it is only slow, give this model's params a timeout, in seconds."
    if status is None:
        return f"Check {variable(endpoint.role, 'base_url')}, and that the server is well."
    if error.last_error.meaning.is_about_the_key:
        return _likely_key(endpoint)
    if status >= 500:
        return "The server is failing; try again when it is well."
    if 300 <= status < 400:
        return "Redirects are not followed: give the final URL."
    if (
        error.kind == "bad_request"
        and probe.gets_tools
        and _answers_without_tools(model, probe, meter)
    ):
        return f'{NO_TOOL_PARSER.fix} A hosted model may need api_protocol = "openai-responses".'
    if status not in (200, 405) and re.search(r"(?i)\bmodel", message):
        return f"Check that the server offers a model named {endpoint.id!r}."
    if status not in (200, 404, 405):
        return "Check this model's params and api_protocol."
    return _likely_url(endpoint)


def _answers_without_tools(model: ChatModel, probe: Probe, meter: Meter) -> bool:
    try:
        _ask(model, replace(probe, gets_tools=False), meter)
    except TrialError:
        return False
    return True


def _likely_key(endpoint: Endpoint) -> str:
    where = f"{variable(endpoint.role, 'api_key')} or this model's api_key"
    if endpoint.provider and not endpoint.key:
        return f"Check that your {endpoint.provider} login may use this model, or set {where}."
    if endpoint.has_key_hook:
        hook = f"pytest_taubench_api_key for the role {endpoint.role!r}"
        return f"Check the key from {hook}, or else in {where}."
    sent = "Check the key" if endpoint.key or endpoint.headers else "No key was sent: set it"
    return f"{sent} in {where}."


def _likely_cloud_url(endpoint: Endpoint) -> str:
    if path := re.search(f"{_PATH_OF_A_REQUEST}$", endpoint.base_url):
        return f"Leave {path[0]} out of base_url."
    if "claude" in endpoint.id and endpoint.protocol != "anthropic":
        return 'Claude needs api_protocol = "anthropic".'
    place = "its region" if PROVIDERS[endpoint.provider].has_regions else "its api-version"
    return f"Check the URL and {place}, and that it serves {endpoint.protocol}."


def _likely_url(endpoint: Endpoint) -> str:
    url = endpoint.base_url
    if endpoint.provider or "/openai/deployments/" in url:
        return _likely_cloud_url(endpoint)
    root = re.sub(rf"(/v1)*({_PATH_OF_A_REQUEST})?$", "", url)
    better = root if endpoint.protocol == "anthropic" else f"{root}/v1"
    if better == url:
        return f"Check the URL, and that the server speaks {endpoint.protocol}."
    if url.startswith(f"{better}/v1"):
        why = "/v1 is doubled"
    elif url == root:
        why = "/v1 is missing"
    else:
        why = "it is not a base URL"
    return f"Likely {why}: try base_url {better}"


def check_with_tools(probe: Probe, servers: Servers, *, solo: bool) -> str:
    """Check a model's tool calls too, and say what was found. `servers` learns any adaptation."""
    if not check(probe, servers, Meter()):
        raise Refusal(f"{probe.endpoint} is busy, so it could not be checked. A run would wait.")
    found = f"{probe.endpoint} answers"
    if not probe.gets_tools:
        return found
    request = probe.request(_TASK, _MAX_TOKENS)
    if solo:  # where the task is in the system message, and no user speaks
        request = replace(request, messages=[{"role": "system", "content": _TASK}])
    with contextlib.closing(ChatModel(probe.endpoint, RETRY_POLICY, servers)) as model:
        try:
            reply = model.complete(request, Meter())
            if reply.fault or not reply.calls:
                said = reply.why or repr(one_line(reply.text or "", 100))
                raise Refusal(f"{found}, but made no tool call: {said}. {NO_TOOL_PARSER.fix}")
            messages = [*request.messages, *_call_and_results(reply)]
            model.complete(replace(request, messages=messages), Meter())
        except TrialError as error:
            raise Refusal(f"{found}, but not with tools: {error.message}") from None
    return f"{found}, and calls tools"


def _call_and_results(reply: Reply) -> list[Json]:
    calls = [chat_call(call.id, call.name, {}) for call in reply.calls]
    results = [{"role": "tool", "tool_call_id": c.id, "content": "Shipped."} for c in reply.calls]
    made = {"role": "assistant", "content": reply.text, "tool_calls": calls, "native": reply.native}
    return [made, *results]
