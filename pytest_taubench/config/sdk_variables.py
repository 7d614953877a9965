"""The environment variables that each SDK's client reads, under its own names."""

from collections.abc import Mapping
from dataclasses import dataclass

from pytest_taubench._util.secrets import KEY_LIKE_NAME
from pytest_taubench.config.endpoint import HOSTED_URLS, Cloud, Vendor
from pytest_taubench.config.model_fields import ModelFields, parse_header_value, parse_url


@dataclass(frozen=True)
class _Names:
    """Of each field's variables, the first that is set counts."""

    base_url: tuple[str, ...] = ()
    api_key: tuple[str, ...] = ()
    region: tuple[str, ...] = ()
    project: tuple[str, ...] = ()


_AWS_KEY, _AWS_REGION = ("AWS_BEARER_TOKEN_BEDROCK",), ("AWS_REGION", "AWS_DEFAULT_REGION")
_NAMES: dict[tuple[Cloud | None, Vendor], _Names] = {
    (None, "openai"): _Names(("OPENAI_BASE_URL",), ("OPENAI_API_KEY",)),
    (None, "anthropic"): _Names(
        ("ANTHROPIC_BASE_URL",), ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    ),
    ("azure", "openai"): _Names(
        ("AZURE_OPENAI_ENDPOINT",), ("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY")
    ),
    ("azure", "anthropic"): _Names(("ANTHROPIC_FOUNDRY_BASE_URL",), ("ANTHROPIC_FOUNDRY_API_KEY",)),
    ("bedrock", "openai"): _Names(("AWS_BEDROCK_BASE_URL",), _AWS_KEY, _AWS_REGION),
    ("bedrock", "anthropic"): _Names(("ANTHROPIC_BEDROCK_BASE_URL",), _AWS_KEY, _AWS_REGION),
    ("vertex", "openai"): _Names(
        region=("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"),
        project=("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"),
    ),
    ("vertex", "anthropic"): _Names(
        base_url=("ANTHROPIC_VERTEX_BASE_URL",),
        region=("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"),
        project=("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"),
    ),
}


def is_key_variable(name: str) -> bool:
    """Whether or not a role uses it."""
    if name == "AZURE_TOKEN_CREDENTIALS":  # it only says which kind of login to use
        return False
    if name.startswith(("OPENAI_", "ANTHROPIC_", "AWS_", "AZURE_")) and KEY_LIKE_NAME.search(name):
        return True
    return name.endswith(("_API_KEY", "_TOKEN_BEDROCK"))


def ambient_url(provider: Cloud | None, vendor: Vendor, environ: Mapping[str, str]) -> str:
    """Empty for a cloud whose SDK is to make the address."""
    if name := _first_set(_NAMES[provider, vendor].base_url, environ):
        return parse_url(name, environ[name].strip())
    resource = environ.get("ANTHROPIC_FOUNDRY_RESOURCE", "").strip()
    if resource and (provider, vendor) == ("azure", "anthropic"):
        return parse_url("ANTHROPIC_FOUNDRY_RESOURCE", f"https://{resource}.services.ai.azure.com")
    return "" if provider else HOSTED_URLS[vendor]


def ambient_key(provider: Cloud | None, vendor: Vendor, environ: Mapping[str, str]) -> str | None:
    names = _NAMES[provider, vendor].api_key
    if (provider, vendor) == (None, "anthropic") and _first_set(("ANTHROPIC_BASE_URL",), environ):
        names = names[::-1]  # the token is the one that goes with a gateway
    name = _first_set(names, environ)
    return parse_header_value(name, environ[name]) if name else None


def ambient_place(
    provider: Cloud | None, vendor: Vendor, environ: Mapping[str, str]
) -> ModelFields:
    names = _NAMES[provider, vendor]
    region, project = _first_set(names.region, environ), _first_set(names.project, environ)
    return ModelFields(
        region=environ[region].strip() if region else None,
        project=environ[project].strip() if project else None,
    )


def _first_set(names: tuple[str, ...], environ: Mapping[str, str]) -> str | None:
    return next((name for name in names if environ.get(name, "").strip()), None)
