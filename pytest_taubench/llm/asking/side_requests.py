"""An own agent's requests that bring no turn: embeddings, a token count, a model's details."""

import json
from dataclasses import dataclass
from urllib.parse import quote

from pytest_taubench._util.documents import Json
from pytest_taubench.config.endpoint import Endpoint, Vendor
from pytest_taubench.llm.asking.chat_model import ChatModel, ModelError
from pytest_taubench.llm.errors.request_errors import RequestError
from pytest_taubench.llm.exchange import (
    EMBEDDINGS,
    HttpRequest,
    HttpResponse,
    Reply,
    parse_tokens,
    without_nones,
)
from pytest_taubench.llm.meter import Meter
from pytest_taubench.schema.roles import other_name

# By the path without its /v1: whose API has it, and its path for that vendor's SDK.
SIDE_PATHS: dict[str, tuple[Vendor, str]] = {
    EMBEDDINGS: ("openai", EMBEDDINGS),
    "/responses/input_tokens": ("openai", "/responses/input_tokens"),
    "/messages/count_tokens": ("anthropic", "/v1/messages/count_tokens"),
}
_NOT_OFFERED = (400, 404, 405, 410, 413, 422, 501)


@dataclass(frozen=True)
class SideRequest:
    path: str  # one of `SIDE_PATHS`
    body: Json
    headers: dict[str, str]

    def to(self, endpoint: Endpoint) -> HttpRequest:
        """Address it. The model under test is no embedder, so one on its server keeps its name."""
        body = self.body | {"model": endpoint.id}
        if self.path == EMBEDDINGS and other_name(endpoint.role):
            body = without_nones(endpoint.params) | body
        elif self.path == EMBEDDINGS and isinstance(self.body.get("model"), str):
            body = self.body
        return HttpRequest(SIDE_PATHS[self.path][1], body, self.headers)


def details_request(endpoint: Endpoint, headers: dict[str, str]) -> HttpRequest:
    root = "/v1" if endpoint.vendor == "anthropic" else ""
    return HttpRequest(f"{root}/models/{quote(endpoint.id, '/:@')}", {}, headers, is_get=True)


def is_paid_for(request: HttpRequest) -> bool:
    return request.path == EMBEDDINGS


def send_aside(model: ChatModel, request: HttpRequest, meter: Meter) -> Reply:
    """Return the server's `response`, even if it does not offer this. Else raise ModelError."""
    try:
        if is_paid_for(request):
            return model.send(request, _parse_embeddings, meter)
        return Reply(response=HttpResponse(200, model.send_free(request, meter)))
    except ModelError as error:
        cause = error.last_error
        if cause.status in _NOT_OFFERED and not cause.is_worth_retrying:
            return Reply(response=cause.response)
        raise


def _parse_embeddings(text: str) -> Reply:
    payload = json.loads(text, parse_constant=str)
    if payload.get("error"):
        raise RequestError.from_body(200, text, {})
    return Reply(tokens=parse_tokens(payload, "prompt_tokens", ""))
