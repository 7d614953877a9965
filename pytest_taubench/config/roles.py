"""Completing each role's model: what it takes from the one that it follows, and its key."""

import base64
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote, urlsplit

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import remember
from pytest_taubench.config.endpoint import ApiProtocol, Endpoint, vendor_of
from pytest_taubench.config.model_fields import ModelFields, origin, remember_query_keys
from pytest_taubench.config.providers import PROVIDERS, ambient_key, ambient_place, ambient_url
from pytest_taubench.schema.roles import ROLES, ModelRole, other_name, role_key


def resolve_endpoints(
    models: dict[ModelRole, ModelFields], environ: Mapping[str, str], *, is_scripted: bool
) -> dict[ModelRole, Endpoint]:
    """Resolve each role's endpoint. A scripted agent needs none for itself, simulator or judge."""
    endpoints = {}
    for role, info in ROLES.items():
        if is_scripted and info.stage != "search":
            continue
        leader = models[info.follows] if info.follows and not is_scripted else ModelFields()
        if endpoint := _resolve(role, models[role], leader, environ):
            endpoints[role] = endpoint
    for role, own in () if is_scripted else models.items():
        # The id of the model under test always leads to it, or the run would test another.
        if (name := other_name(role)) and name != models["agent"].id:
            named = own.over(ModelFields(id=name))
            if endpoint := _resolve(role, named, models["agent"], environ):
                endpoints[role] = endpoint
    return endpoints


def _resolve(
    role: ModelRole, own: ModelFields, leader: ModelFields, environ: Mapping[str, str]
) -> Endpoint | None:
    """Complete a role's fields from the model that it follows, `leader`, and the environment."""
    model_id = own.id or leader.id
    if model_id is None:
        return None
    protocol = own.api_protocol or leader.api_protocol or "openai-chat"
    if role == "embedding" and protocol == "anthropic":
        raise Refusal("the anthropic protocol has no embeddings. Give an OpenAI-style endpoint.")
    provider = own.provider or (None if own.base_url else leader.provider)
    if (own.region or own.project) and not provider:
        raise Refusal(f"{role_key(role)} has a region or a project, and so needs a provider.")
    usual_url = ambient_url(provider, vendor_of(protocol), environ)
    is_beside_leader = provider == leader.provider
    leaders_url = leader.base_url or ambient_url(
        leader.provider, vendor_of(leader.api_protocol), environ
    )
    url = own.base_url or (is_beside_leader and _inherited_url(leader, protocol)) or usual_url
    # A cloud's key is for any of its addresses, unless the environment names one.
    is_ambient = not usual_url or origin(url) == origin(usual_url)

    inherited = ambient_place(provider, vendor_of(protocol), environ)
    if own.id is None:
        inherited.params, inherited.prices = leader.params, leader.prices
        inherited.version = leader.version
    if is_beside_leader:
        inherited = ModelFields(region=leader.region, project=leader.project).over(inherited)
        if origin(url) == origin(leaders_url):
            inherited.api_key, inherited.headers = leader.api_key, leader.headers
    if is_ambient:
        key = ambient_key(provider, vendor_of(protocol), environ)
        inherited.api_key = inherited.api_key or key
    model = own.over(inherited)

    params = dict(model.params or {})
    timeout = params.pop("timeout", None)
    query = dict(parse_qsl(urlsplit(url).query)) | params.pop("extra_query", {})
    remember_query_keys(query)
    return Endpoint(
        role=role,
        id=model_id,
        base_url=_without_secrets(url),
        protocol=protocol,
        key=model.api_key,
        headers=(model.headers or {}) | _login_header(url),
        query={name: str(value) for name, value in query.items()},
        params=params,
        timeout=timeout,
        prices=model.prices,
        ambient=is_ambient and not provider,
        provider=provider,
        region=model.region,
        project=model.project,
        rpm=model.rpm,
        tpm=model.tpm,
        version=model.version,
    )


def _login_header(url: str) -> dict[str, str]:
    parts = urlsplit(url)
    if not (parts.username or parts.password):
        return {}
    login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
    value = f"Basic {base64.b64encode(login.encode()).decode()}"
    remember(value)
    return {"Authorization": value}


def _without_secrets(url: str) -> str:
    parts = urlsplit(url)
    return url and f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


def _inherited_url(leader: ModelFields, protocol: ApiProtocol) -> str | None:
    """Adapt the leader's URL to this protocol: OpenAI's SDK wants the /v1 that Anthropic's adds."""
    if not leader.base_url or vendor_of(protocol) == vendor_of(leader.api_protocol):
        return leader.base_url
    parts = urlsplit(leader.base_url)
    if leader.provider:
        serves_both = PROVIDERS[leader.provider].has_one_host
        return f"{parts.scheme}://{parts.netloc}" if serves_both else None
    root = parts.path.rstrip("/").removesuffix("/v1")
    return parts._replace(path=root if protocol == "anthropic" else f"{root}/v1").geturl()
