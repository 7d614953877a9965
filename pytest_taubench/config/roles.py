"""Completing each role's model: what it takes from the model under test, and which key it gets."""

import base64
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote, urlsplit

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import remember
from pytest_taubench.config.endpoint import HOSTED_URLS, ApiProtocol, Endpoint, vendor_of
from pytest_taubench.config.model_fields import (
    ModelFields,
    origin,
    parse_header_value,
    parse_url,
    remember_query_keys,
)
from pytest_taubench.schema.roles import ModelRole

_FOLLOWING_THE_AGENT: tuple[ModelRole, ...] = ("user", "reranker")
_RETRIEVAL_ROLES: tuple[ModelRole, ...] = ("embedding", "reranker")


def resolve_endpoints(
    models: dict[ModelRole, ModelFields], environ: Mapping[str, str], *, is_scripted: bool
) -> dict[ModelRole, Endpoint]:
    """A scripted agent is no model, and brings its own simulator and judge."""
    endpoints = {}
    for role in _RETRIEVAL_ROLES if is_scripted else models:
        follows = role in _FOLLOWING_THE_AGENT and not is_scripted
        leader = models["agent"] if follows else ModelFields()
        if endpoint := _resolve(role, models[role], leader, environ):
            endpoints[role] = endpoint
    return endpoints


def _resolve(
    role: ModelRole, own: ModelFields, leader: ModelFields, environ: Mapping[str, str]
) -> Endpoint | None:
    """`leader` is the model whose fields this role takes where it has none."""
    model_id = own.id or leader.id
    if model_id is None:
        return None
    protocol = own.api_protocol or leader.api_protocol or "openai-chat"
    if role == "embedding" and protocol == "anthropic":
        raise Refusal("the anthropic protocol has no embeddings. Give an OpenAI-style endpoint.")
    url = own.base_url or _inherited_url(leader, protocol) or _ambient_url(protocol, environ)
    leaders_url = leader.base_url or _ambient_url(leader.api_protocol, environ)
    is_ambient = origin(url) == origin(_ambient_url(protocol, environ))

    inherited = ModelFields()
    if own.id is None:
        inherited.params, inherited.prices = leader.params, leader.prices
    if origin(url) == origin(leaders_url):
        inherited.api_key, inherited.headers = leader.api_key, leader.headers
    if is_ambient:
        ambient_key = _ambient_key(protocol, environ)
        inherited.api_key = inherited.api_key or ambient_key
    model = own.over(inherited)

    parts = urlsplit(url)
    params = dict(model.params or {})
    timeout = params.pop("timeout", None)
    query = dict(parse_qsl(parts.query)) | params.pop("extra_query", {})
    remember_query_keys(query)
    return Endpoint(
        role=role,
        id=model_id,
        base_url=f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}",
        protocol=protocol,
        key=model.api_key,
        headers=(model.headers or {}) | _login_header(url),
        query={name: str(value) for name, value in query.items()},
        params=params,
        timeout=timeout,
        prices=model.prices,
        ambient=is_ambient,
    )


def _login_header(url: str) -> dict[str, str]:
    parts = urlsplit(url)
    if not (parts.username or parts.password):
        return {}
    login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
    value = f"Basic {base64.b64encode(login.encode()).decode()}"
    remember(value)
    return {"Authorization": value}


def _ambient_url(protocol: ApiProtocol | None, environ: Mapping[str, str]) -> str:
    vendor = vendor_of(protocol)
    name = f"{vendor.upper()}_BASE_URL"
    return parse_url(name, environ.get(name, "").strip() or HOSTED_URLS[vendor])


def _ambient_key(protocol: ApiProtocol, environ: Mapping[str, str]) -> str | None:
    name = f"{vendor_of(protocol).upper()}_API_KEY"
    return parse_header_value(name, environ.get(name, "")) or None


def _inherited_url(leader: ModelFields, protocol: ApiProtocol) -> str | None:
    """The leader's URL for this protocol: OpenAI's SDK wants the /v1 that Anthropic's adds."""
    if not leader.base_url or vendor_of(protocol) == vendor_of(leader.api_protocol):
        return leader.base_url
    parts = urlsplit(leader.base_url)
    root = parts.path.rstrip("/").removesuffix("/v1")
    return parts._replace(path=root if protocol == "anthropic" else f"{root}/v1").geturl()
