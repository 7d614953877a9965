"""One tiny request to each role, so that a wrong key, model or URL costs seconds."""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.endpoint import Endpoint, variable
from pytest_taubench.llm.chat_model import Client, Patience, RequestFault
from pytest_taubench.llm.embeddings import embed
from pytest_taubench.llm.exchange import Request
from pytest_taubench.llm.meter import Meter

PATIENCE = Patience(retry_seconds=4.0, request_seconds=12.0, min_attempts=2)
_HELLO = [{"role": "user", "content": "Reply with OK."}]


def check_all(
    endpoints: Iterable[Endpoint], meter: Meter, meanwhile: Callable[[], None]
) -> dict[str, Json]:
    """Check the roles side by side."""
    with ThreadPoolExecutor() as pool:
        try:
            checks = {each.role: pool.submit(check, each, meter) for each in endpoints}
            meanwhile()
            return {role: outcome.result() for role, outcome in checks.items()}
        except BaseException:
            meter.cancelled.set()
            raise


def check(endpoint: Endpoint, meter: Meter) -> Json:
    """Returns the defaults that the server refuses, and the width of an embedder's vectors."""
    client = Client(endpoint, PATIENCE)
    try:
        if endpoint.role == "embedding":
            embed(client, ["OK"], meter)
        else:
            _greet(client, meter)
    except RequestFault as fault:
        if fault.failure.status != 429 or fault.kind == "refused":  # a busy server is alive
            raise Refusal(f"{fault.message} {likely_fix(endpoint, fault)}".strip()) from None
    finally:
        client.close()
    dropped = client.dropped & {"temperature", "seed", "store", "stream_options"}
    return {"dropped": sorted(dropped), "width": client.width}


def _greet(client: Client, meter: Meter) -> None:
    sampling = {} if client.endpoint.role == "reranker" else {"temperature": 0.0}
    try:
        client.complete(Request(_HELLO, defaults=sampling | {"max_tokens": 16}), meter)
    except RequestFault as fault:
        if fault.kind != "bad_request":
            raise
        # Some reasoning models refuse so low a limit, without naming it.
        client.complete(Request(_HELLO, defaults=sampling), meter)


def likely_fix(endpoint: Endpoint, fault: RequestFault) -> str:
    status, url = fault.failure.status, endpoint.base_url
    if fault.kind == "bad_parameter":
        return ""
    if status is None and "ReadTimeout" in fault.failure.message:
        return "If it is only slow, give this model's params a timeout, in seconds."
    if status is None:
        return f"Is the server up? Check {variable(endpoint.role, 'base_url')}."
    if status in (401, 403) or re.search(r"(?i)api.key", fault.failure.message):
        sent = "Check the key" if endpoint.key or endpoint.headers else "No key was sent: set it"
        return f"{sent} in {variable(endpoint.role, 'api_key')} or this model's api_key."
    if status == 402 or re.search(r"(?i)quota|credit", fault.failure.message):
        return "Check the account's credit."
    if status >= 500:
        return "The server is failing; try again when it is well."
    if status not in (200, 405) and re.search(r"(?i)\bmodel", fault.failure.message):
        return f"Check that the server offers a model named {endpoint.id!r}."
    if 300 <= status < 400:
        return "Redirects are not followed: give the final URL."
    if status in (400, 422):
        return "Check this model's params and api_protocol."
    root = re.sub(r"(/v1)*(/(chat/completions|responses|messages|embeddings))?$", "", url)
    better = root if endpoint.protocol == "anthropic" else f"{root}/v1"
    if better == url:
        return f"Check the URL, and that the server speaks {endpoint.protocol}."
    doubled = url.startswith(f"{better}/v1")
    why = (
        "/v1 is doubled" if doubled else "/v1 is missing" if url == root else "it is not a base URL"
    )
    return f"Likely {why}: try base_url {better}"
