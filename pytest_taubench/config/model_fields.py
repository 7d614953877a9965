"""What the user wrote about one role's model, checked and merged.

Each key is handed to `secrets.remember` as it is read, since the next check may fail and quote it.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, get_args
from urllib.parse import parse_qsl, urlsplit

from pytest_taubench._util.documents import Json
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.secrets import KEY_LIKE_NAME, looks_issued, map_keys_in, remember
from pytest_taubench.config import values
from pytest_taubench.config.config_file import is_inline, parse_inline
from pytest_taubench.config.endpoint import (
    CLOUDS,
    PROTOCOLS,
    ApiProtocol,
    Cloud,
    PriceKind,
    Prices,
    VariableField,
    variable,
)
from pytest_taubench.schema.roles import OTHER_MODELS, ModelRole, role_key

_PLAIN_HEADERS = ("anthropic-beta", "http-referer", "openai-beta", "user-agent", "x-title")
_NUMERIC_PARAMS = ("temperature", "top_p", "top_k", "seed", "max_tokens", "max_completion_tokens")
_OTHER_MODELS_EXAMPLE = '{"router": {"id": "gpt-5-mini"}}'
_NOT_PARAMS = {
    "api_key": "Put it beside params.",
    "base_url": "Put it beside params.",
    "api_base": "Put it beside params, as base_url.",
    "model": "Put it beside params, as id.",
    **dict.fromkeys(("rpm", "tpm"), "Put it beside params."),
    "api_version": "Put it in base_url, as ?api-version=…",
    "num_retries": "Use --taubench-retry-seconds.",
    **dict.fromkeys(("messages", "tools", "input", "system"), "tau2 supplies it; remove it."),
}


@dataclass(repr=False)
class ModelFields:
    """What was given for one role's model. A field that was not given is None."""

    id: str | None = None
    version: str | None = None
    base_url: str | None = None
    api_key: str | None = None
    api_protocol: ApiProtocol | None = None
    params: Json | None = None
    prices: Prices | None = None
    headers: dict[str, str] | None = None
    provider: Cloud | None = None
    region: str | None = None
    project: str | None = None
    rpm: float | None = None
    tpm: float | None = None

    def over(self, other: "ModelFields") -> "ModelFields":
        """Return these fields, with the other's where these have none."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        return replace(other, **given)


def merged_fields(
    role: ModelRole, config: Any, environ: Mapping[str, str], flags: list[Any]
) -> ModelFields:
    """Merge a role's fields. Flags beat the environment, which beats the config."""
    key = role_key(role)
    from_environment = {name: environ.get(variable(role, name)) for name in get_args(VariableField)}
    merged = ModelFields()
    has_blank_url = False  # as an unset CI variable leaves it
    versioned = None  # the id with which the version was given
    for given in (config, from_environment, *flags):
        table = _as_table(key, given)
        layer = _parse(key, table)
        if table.get("base_url") is not None and layer.base_url is None:
            has_blank_url = True
        if merged.base_url and layer.base_url and origin(merged.base_url) != origin(layer.base_url):
            merged.api_key = merged.headers = None  # they were given for the other host
        if merged.provider and layer.provider not in (None, merged.provider):
            merged.api_key = merged.headers = merged.base_url = merged.region = None
        if layer.version:
            versioned = layer.id
        elif versioned and layer.id not in (None, versioned):
            merged.version = None  # it says nothing of another model
        merged = layer.over(merged)
    if has_blank_url and merged.api_key and not (merged.base_url or merged.provider):
        raise Refusal(
            f"{key} has a key but an empty base_url, so the key might go to the wrong "
            f"host. Fill in the URL ({variable(role, 'base_url')}), or leave it out altogether."
        )
    return merged


def by_name(given: Any) -> Json:
    """Read `other_models`: a table of models by name, or a list of models, each named by its id."""
    if given is None:
        return {}
    if isinstance(given, str) and is_inline(given):
        given = parse_inline(f'{{"models": {given}}}', OTHER_MODELS)["models"]
    if isinstance(given, dict):
        if "id" in given:
            raise Refusal(f"{OTHER_MODELS} takes a name for each model: {_OTHER_MODELS_EXAMPLE}.")
        return {values.text(f"a name in {OTHER_MODELS}", name): given[name] for name in given}
    named: Json = {}
    for each in given if isinstance(given, list) else values.words(OTHER_MODELS, given):
        name = values.text(f"{OTHER_MODELS}.id", _as_table(OTHER_MODELS, each).get("id"))
        if name in named:
            raise Refusal(f"{OTHER_MODELS} has {name} twice. Name each: {_OTHER_MODELS_EXAMPLE}.")
        named[name] = each
    return named


def origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def parse_url(name: str, given: Any) -> str:
    url = values.text(name, given)
    try:
        parts = urlsplit(url)
        remember(parts.password or parts.username or "")
        remember_query_keys(dict(parse_qsl(parts.query)))
        for part in filter(looks_issued, parts.path.split("/")):
            remember(part)
        if origin(url)[0] in ("http", "https") and parts.hostname and not re.search(r"\s", url):
            return url
    except ValueError:
        pass
    raise Refusal(f"{name} is not a valid URL. Write it like http://localhost:8000/v1.")


def parse_header_value(name: str, given: Any) -> str:
    if isinstance(given, bool) or not isinstance(given, str | int):
        raise Refusal(f"{name} must be text.")
    value = str(given).strip()
    if not (value.isascii() and value.isprintable()):
        raise Refusal(f"{name} holds a line break or a non-ASCII character. Copy it again.")
    return value


def remember_query_keys(query: Json) -> None:
    """Remember the keys in a URL's query, but no API version, which may occur in conversations."""
    for name, value in query.items():
        if KEY_LIKE_NAME.search(name) or len(str(value)) >= 20:
            remember(str(value))


def remember_header_keys(models: list[ModelFields]) -> None:
    """Remember each header that may be a key. `secrets.forget_those_in` later frees public ones."""
    ids = [model.id for model in models if model.id]
    for model in models:
        for name, value in (model.headers or {}).items():
            names_a_model = any(value in each for each in ids) and not value.startswith("sk-")
            could_be_one = len(value) >= 12 and name.lower() not in _PLAIN_HEADERS
            if (KEY_LIKE_NAME.search(name) or could_be_one) and not names_a_model:
                remember(value)


def _as_table(name: str, given: Any) -> Json:
    if given is None:
        return {}
    if isinstance(given, dict) or is_inline(str(given)):
        return values.table(name, given, [each.name for each in fields(ModelFields)])
    return {"id": values.text(name, given)}


def _parse(name: str, table: Json) -> ModelFields:
    given = {key: value for key, value in table.items() if value is not None and str(value).strip()}
    parsed = {k: parse(f"{name}.{k}", given[k]) for k, parse in _PARSERS.items() if k in given}
    headers, model = parsed.pop("headers", {}), ModelFields(**parsed)
    if model.params is not None:
        extra_headers = model.params.pop("extra_headers", {})
        headers = headers | values.table(f"{name}.extra_headers", extra_headers)
    model.headers = _parse_headers(f"{name}.headers", headers) or None
    return model


def _parse_key(name: str, given: Any) -> str:
    remember(key := parse_header_value(name, given))
    return key


def _parse_version(name: str, given: Any) -> str:
    """Take a step's number as well. 1.10 without quotes would be the same version as 1.1."""
    if isinstance(given, bool) or not isinstance(given, str | int):
        raise values.invalid(name, "text, in quotes", given)
    return str(given).strip()


def _parse_provider(_: str, given: Any) -> Cloud:
    try:
        return values.choice("provider", given, CLOUDS)
    except Refusal as refusal:
        raise Refusal(f"{refusal} For any other host, leave it out and give base_url.") from None


def _parse_headers(name: str, given: Json) -> dict[str, str]:
    if not all(re.fullmatch(r"[\w-]+", header, re.ASCII) for header in given):
        raise Refusal(f"{name} has a name that is not a valid HTTP header name.")
    return {header: parse_header_value(name, value) for header, value in given.items()}


def _parse_params(name: str, given: Any) -> Json:
    """Flatten `extra_body`, as the SDKs do, since every parameter goes into the body."""
    params = dict(values.table(name, given))
    params |= values.table(f"{name}.extra_body", params.pop("extra_body", {}))
    map_keys_in(params, remember)
    for key, fix in _NOT_PARAMS.items():
        if key in params:
            raise Refusal(f"{name}.{key} is not a generation parameter. {fix}")
    for key in _NUMERIC_PARAMS:
        if isinstance(params.get(key), str):
            raise values.invalid(f"{name}.{key}", "a number, without quotes", params[key])
    if "extra_query" in params:
        params["extra_query"] = values.table(f"{name}.extra_query", params["extra_query"])
    if params.get("timeout") is not None:
        params["timeout"] = values.positive_number(f"{name}.timeout", params["timeout"])
    return params


def _parse_prices(name: str, given: Any) -> Prices:
    kinds: tuple[PriceKind, ...] = get_args(PriceKind)
    table = values.table(name, given, kinds)
    if "input" not in table or ("output" not in table and "embed" not in name):
        raise Refusal(f"{name} needs input and output, in US dollars per million tokens.")
    return {kind: values.number(f"{name}.{kind}", table[kind]) for kind in kinds if kind in table}


_PARSERS: dict[str, Callable[[str, Any], Any]] = {
    "api_key": _parse_key,  # first, since a later error may quote it
    "base_url": parse_url,
    "api_protocol": lambda _, given: values.choice("protocol", given, PROTOCOLS),
    "provider": _parse_provider,
    **dict.fromkeys(("id", "region", "project"), values.text),
    "version": _parse_version,
    **dict.fromkeys(("rpm", "tpm"), values.positive_number),
    "prices": _parse_prices,
    "headers": values.table,
    "params": _parse_params,
}
