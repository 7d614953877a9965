"""One tiny request to each role, so that a wrong key, model or URL costs seconds."""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.endpoint import Endpoint, variable
from pytest_taubench.llm.chat_model import ChatModel, ModelError
from pytest_taubench.llm.embeddings import embed
from pytest_taubench.llm.exchange import Defaults, Request
from pytest_taubench.llm.meter import Meter
from pytest_taubench.llm.retries import RetryPolicy
from pytest_taubench.schema.roles import ModelRole

RETRY_POLICY = RetryPolicy(retry_seconds=4.0, request_seconds=12.0, min_attempts=2)
_HELLO = [{"role": "user", "content": "Reply with OK."}]


@dataclass(frozen=True)
class ServerTraits:
    """What the preflight found out about one role's server."""

    dropped: list[str]  # the defaults that it refuses
    dimensions: int | None  # of an embedder's vectors


def check_all(
    endpoints: Iterable[Endpoint], meter: Meter, meanwhile: Callable[[], None]
) -> dict[ModelRole, ServerTraits]:
    """Check the roles side by side."""
    with ThreadPoolExecutor() as pool:
        try:
            checks = {each.role: pool.submit(check, each, meter) for each in endpoints}
            meanwhile()
            return {role: outcome.result() for role, outcome in checks.items()}
        except BaseException:
            meter.cancelled.set()
            raise


def check(endpoint: Endpoint, meter: Meter) -> ServerTraits:
    model = ChatModel(endpoint, RETRY_POLICY)
    try:
        if endpoint.role == "embedding":
            embed(model, ["OK"], meter)
        else:
            _greet(model, meter)
    except ModelError as error:
        if error.last_error.status != 429 or error.kind == "refused":  # a busy server is alive
            raise Refusal(f"{error.message} {likely_fix(endpoint, error)}".strip()) from None
    finally:
        model.close()
    dropped = model.dropped & {"temperature", "seed", "store", "stream_options"}
    return ServerTraits(sorted(dropped), model.dimensions)


def _greet(model: ChatModel, meter: Meter) -> None:
    temperature = None if model.endpoint.role == "reranker" else 0.0
    try:
        model.complete(Request(_HELLO, defaults=Defaults(temperature, max_tokens=16)), meter)
    except ModelError as error:
        if error.kind != "bad_request":
            raise
        # Some reasoning models refuse so low a limit, without naming it.
        model.complete(Request(_HELLO, defaults=Defaults(temperature)), meter)


def likely_fix(endpoint: Endpoint, error: ModelError) -> str:
    status = error.last_error.status
    if error.kind == "bad_parameter":
        return ""
    if status is None and "ReadTimeout" in error.last_error.message:
        return "If it is only slow, give this model's params a timeout, in seconds."
    if status is None:
        return f"Is the server up? Check {variable(endpoint.role, 'base_url')}."
    if status in (401, 403) or re.search(r"(?i)api.key", error.last_error.message):
        sent = "Check the key" if endpoint.key or endpoint.headers else "No key was sent: set it"
        return f"{sent} in {variable(endpoint.role, 'api_key')} or this model's api_key."
    if status == 402 or re.search(r"(?i)quota|credit", error.last_error.message):
        return "Check the account's credit."
    if status >= 500:
        return "The server is failing; try again when it is well."
    if status not in (200, 405) and re.search(r"(?i)\bmodel", error.last_error.message):
        return f"Check that the server offers a model named {endpoint.id!r}."
    if 300 <= status < 400:
        return "Redirects are not followed: give the final URL."
    if status in (400, 422):
        return "Check this model's params and api_protocol."
    return _likely_url(endpoint)


def _likely_url(endpoint: Endpoint) -> str:
    url = endpoint.base_url
    root = re.sub(r"(/v1)*(/(chat/completions|responses|messages|embeddings))?$", "", url)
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
