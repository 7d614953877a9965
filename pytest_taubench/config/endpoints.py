"""Which model plays each role, where it is, and which key may go there."""

import base64
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import KEY_LIKE_NAME, MASK, remember
from pytest_taubench.config import values
from pytest_taubench.config.config_file import is_inline

PROTOCOLS = ("openai-chat", "openai-responses", "anthropic")
BUILT_IN_AGENTS = ("oracle", "idle")
ROLE_KEYS = {
    "agent": "model",
    "user": "user_model",
    "judge": "judge_model",
    "embedding": "embedding_model",
    "reranker": "reranker_model",
}
_FIELDS = ("id", "base_url", "api_key", "api_protocol", "params", "prices", "headers")
_VARIABLES = {
    "id": "NAME",
    "base_url": "BASE_URL",
    "api_key": "API_KEY",
    "api_protocol": "API_PROTOCOL",
}
_HOSTED = {"OPENAI": "https://api.openai.com/v1", "ANTHROPIC": "https://api.anthropic.com"}
_PLAIN_HEADERS = ("anthropic-beta", "http-referer", "openai-beta", "user-agent", "x-title")
_BLANK_URL = "blank base_url"
_NUMERIC_PARAMS = ("temperature", "top_p", "top_k", "seed", "max_tokens", "max_completion_tokens")
_NOT_PARAMS = {
    "api_key": "Put it beside params.",
    "base_url": "Put it beside params.",
    "api_base": "Put it beside params, as base_url.",
    "model": "Put it beside params, as id.",
    "num_retries": "Use --taubench-retry-seconds.",
    **dict.fromkeys(("messages", "tools", "input", "system"), "tau2 supplies it; remove it."),
}


@dataclass(frozen=True)
class Endpoint:
    role: str
    id: str
    base_url: str  # without credentials or a query, so it is safe to show
    protocol: str
    key: str | None = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    query: dict[str, str] = field(repr=False)
    params: Json = field(repr=False)
    timeout: float | None  # for one request
    prices: dict[str, float] | None
    ambient: bool  # whether the SDK's own environment variables were meant for this host

    def __str__(self) -> str:
        return f"{self.id} at {self.base_url} ({self.protocol})"

    @property
    def lacks_key(self) -> bool:
        return self.base_url in _HOSTED.values() and not self.key and not self.headers

    def public(self) -> Json:
        return {
            "id": self.id,
            "base_url": self.base_url,
            "api_protocol": self.protocol,
            "params": _masked(self.params),
            "prices": self.prices,
        }


def variable(role: str, model_field: str) -> str:
    return f"{ROLE_KEYS[role].upper()}_{_VARIABLES[model_field]}"


def merged_model(role: str, config: Any, environ: Mapping[str, str], flags: list[Any]) -> Json:
    """A role's own fields: flags beat the environment, which beats the config."""
    from_environment = {name: environ.get(variable(role, name)) for name in _VARIABLES}
    merged: Json = {}
    for given in (config, from_environment, *flags):
        layer = _layer(ROLE_KEYS[role], given)
        old, new = merged.get("base_url"), layer.get("base_url")
        if old and new and _origin(old) != _origin(new):
            merged.pop("api_key", None)  # it was given for the other host
            merged.pop("headers", None)
        merged |= layer
    if merged.pop(_BLANK_URL, False) and "api_key" in merged and "base_url" not in merged:
        raise Refusal(
            f"{ROLE_KEYS[role]} has a key but an empty base_url, so the key might go to the wrong "
            f"host. Fill in the URL ({variable(role, 'base_url')}), or leave it out altogether."
        )
    return merged


def remember_header_keys(models: Iterable[Json]) -> None:
    """`secrets.forget_those_in` later frees whatever else the run is made of."""
    models = list(models)
    ids = [model["id"] for model in models if "id" in model]
    for model in models:
        for name, value in model.get("headers", {}).items():
            names_a_model = any(value in each for each in ids) and not value.startswith("sk-")
            could_be_one = len(value) >= 12 and name.lower() not in _PLAIN_HEADERS
            if (KEY_LIKE_NAME.search(name) or could_be_one) and not names_a_model:
                remember(value)


def resolve_endpoint(
    role: str, own: Json, agent: Json, environ: Mapping[str, str]
) -> Endpoint | None:
    """Complete a role's fields. `agent` holds those of the model under test."""
    follows = agent if role in ("user", "reranker") else {}
    fields = {name: follows[name] for name in ("id", "api_protocol") if name in follows} | own
    if "id" not in fields:
        return None
    if "id" not in own:
        fields = {name: follows[name] for name in ("params", "prices") if name in follows} | fields
    protocol = fields.get("api_protocol", PROTOCOLS[0])
    if role == "embedding" and protocol == "anthropic":
        raise Refusal("the anthropic protocol has no embeddings. Give an OpenAI-style endpoint.")
    url = own.get("base_url") or _inherited_url(follows, protocol) or _ambient(protocol, environ)
    agent_url = follows.get("base_url") or _ambient(follows.get("api_protocol"), environ)
    if _origin(url) == _origin(agent_url):
        fields = {
            name: follows[name] for name in ("api_key", "headers") if name in follows
        } | fields
    ambient = _origin(url) == _origin(_ambient(protocol, environ))
    if ambient and (key := environ.get(f"{_vendor(protocol)}_API_KEY", "").strip()):
        fields.setdefault("api_key", _header_value(f"{_vendor(protocol)}_API_KEY", key))
    return _endpoint(role, fields, url, protocol, ambient)


def _endpoint(role: str, fields: Json, url: str, protocol: str, ambient: bool) -> Endpoint:
    parts = urlsplit(url)
    headers = dict(fields.get("headers", {}))
    if parts.username or parts.password:
        login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        remember(headers["Authorization"])
    address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    params = dict(fields.get("params", {}))
    query = dict(parse_qsl(parts.query)) | params.pop("extra_query", {})
    return Endpoint(
        role=role,
        id=fields["id"],
        base_url=address,
        protocol=protocol,
        key=fields.get("api_key"),
        headers=headers,
        query=_query(query),
        timeout=params.pop("timeout", None),
        params=params,
        prices=fields.get("prices"),
        ambient=ambient,
    )


def _layer(name: str, given: Any) -> Json:
    if given is None:
        return {}
    if not isinstance(given, dict) and not is_inline(str(given)):
        return {"id": values.text(name, given)}
    fields = values.table(name, given, _FIELDS)
    layer = {
        key: value for key, value in fields.items() if value is not None and str(value).strip()
    }
    if fields.get("base_url") is not None and "base_url" not in layer:
        layer[_BLANK_URL] = True  # as an unset CI variable leaves it
    if "api_key" in layer:
        layer["api_key"] = _header_value(f"{name}.api_key", layer["api_key"])
        remember(layer["api_key"])
    if "id" in layer:
        layer["id"] = values.text(f"{name}.id", layer["id"])
    if "base_url" in layer:
        layer["base_url"] = _url(f"{name}.base_url", layer["base_url"])
    if "api_protocol" in layer:
        layer["api_protocol"] = values.choice("protocol", layer["api_protocol"], PROTOCOLS)
    if "prices" in layer:
        layer["prices"] = _prices(f"{name}.prices", layer["prices"])
    headers = values.table(f"{name}.headers", layer.pop("headers", {}))
    if "params" in layer:
        layer["params"] = params = _params(f"{name}.params", layer["params"])
        headers = headers | values.table(f"{name}.extra_headers", params.pop("extra_headers", {}))
    for header, value in headers.items():
        if not re.fullmatch(r"[\w-]+", header, re.ASCII):
            raise Refusal(f"{name}.headers has a name that is not a valid HTTP header name.")
        layer.setdefault("headers", {})[header] = _header_value(f"{name}.headers", value)
    return layer


def _params(name: str, given: Any) -> Json:
    """Flatten `extra_body`, as the SDKs do, since every parameter goes into the body."""
    params = dict(values.table(name, given))
    params |= values.table(f"{name}.extra_body", params.pop("extra_body", {}))
    _masked(params)
    for key in params.keys() & _NOT_PARAMS.keys():
        raise Refusal(f"{name}.{key} is not a generation parameter. {_NOT_PARAMS[key]}")
    for key in _NUMERIC_PARAMS:
        if isinstance(params.get(key), str):
            raise values.invalid(f"{name}.{key}", "a number, without quotes", params[key])
    values.table(f"{name}.extra_query", params.get("extra_query", {}))
    if params.get("timeout") is not None:
        params["timeout"] = values.number(f"{name}.timeout", params["timeout"], zero=False)
    return params


def _prices(name: str, given: Any) -> dict[str, float]:
    prices = values.table(name, given, ("input", "output", "cached_input", "cache_write"))
    if "input" not in prices or ("output" not in prices and "embedding" not in name):
        raise Refusal(f"{name} needs input and output, in US dollars per million tokens.")
    return {kind: values.number(f"{name}.{kind}", price) for kind, price in prices.items()}


def _header_value(name: str, given: Any) -> str:
    if isinstance(given, bool) or not isinstance(given, str | int):
        raise Refusal(f"{name} must be text.")
    value = str(given).strip()
    if not (value.isascii() and value.isprintable()):
        raise Refusal(f"{name} holds a line break or a non-ASCII character. Copy it again.")
    return value


def _query(pairs: Json) -> dict[str, str]:
    """Remember the keys in a query. An API version is no secret, and may occur in conversations."""
    for name, value in pairs.items():
        if KEY_LIKE_NAME.search(name) or len(str(value)) >= 20:
            remember(str(value))
    return {name: str(value) for name, value in pairs.items()}


def _url(name: str, given: Any) -> str:
    url = values.text(name, given)
    try:
        parts = urlsplit(url)
        remember(parts.password or parts.username or "")
        _query(dict(parse_qsl(parts.query)))
        if _origin(url)[0] in ("http", "https") and parts.hostname and not re.search(r"\s", url):
            return url
    except ValueError:
        pass
    raise Refusal(f"{name} is not a valid URL. Write it like http://localhost:8000/v1.")


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _vendor(protocol: str | None) -> str:
    return "ANTHROPIC" if protocol == "anthropic" else "OPENAI"


def _ambient(protocol: str | None, environ: Mapping[str, str]) -> str:
    name = f"{_vendor(protocol)}_BASE_URL"
    return _url(name, environ.get(name, "").strip() or _HOSTED[_vendor(protocol)])


def _inherited_url(agent: Json, protocol: str) -> str | None:
    """The agent's URL for this protocol: OpenAI's SDK wants the /v1 that Anthropic's adds."""
    url: str | None = agent.get("base_url")
    if not url or _vendor(protocol) == _vendor(agent.get("api_protocol")):
        return url
    parts = urlsplit(url)
    root = parts.path.rstrip("/").removesuffix("/v1")
    return parts._replace(path=root if protocol == "anthropic" else f"{root}/v1").geturl()


def _masked(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _masked(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, name) for item in value]
    if isinstance(value, str) and KEY_LIKE_NAME.search(name):
        remember(value)
        return MASK
    return value
