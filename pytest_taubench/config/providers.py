"""The providers, and what the environment says of each. Their clients are in `llm/providers/`."""

from collections.abc import Mapping
from dataclasses import dataclass

from pytest_taubench._util.secrets import KEY_LIKE_NAME
from pytest_taubench.config.endpoint import HOSTED_URLS, Cloud, Vendor
from pytest_taubench.config.model_fields import ModelFields, parse_header_value, parse_url


@dataclass(frozen=True)
class _Names:
    """The environment variables for each field. The first that is set counts."""

    base_url: tuple[str, ...] = ()
    api_key: tuple[str, ...] = ()
    region: tuple[str, ...] = ()
    project: tuple[str, ...] = ()


@dataclass(frozen=True)
class ProviderInfo:
    variables: dict[Vendor, _Names]  # that each SDK's client reads
    price_list: str | None = None  # its name in genai-prices; else the host decides
    login_variables: tuple[str, ...] = ()  # how the names begin by which a login is found
    has_one_host: bool = False  # for both vendors' protocols
    has_regions: bool = False


_AWS_KEY, _AWS_REGION = ("AWS_BEARER_TOKEN_BEDROCK",), ("AWS_REGION", "AWS_DEFAULT_REGION")
PROVIDERS: dict[Cloud | None, ProviderInfo] = {
    None: ProviderInfo(
        {
            "openai": _Names(("OPENAI_BASE_URL",), ("OPENAI_API_KEY",)),
            "anthropic": _Names(
                ("ANTHROPIC_BASE_URL",), ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
            ),
        }
    ),
    "azure": ProviderInfo(
        {
            "openai": _Names(
                ("AZURE_OPENAI_ENDPOINT",), ("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY")
            ),
            "anthropic": _Names(("ANTHROPIC_FOUNDRY_BASE_URL",), ("ANTHROPIC_FOUNDRY_API_KEY",)),
        },
        price_list="azure",
        login_variables=("AZURE_", "ANTHROPIC_FOUNDRY_"),
        has_one_host=True,
    ),
    "bedrock": ProviderInfo(
        {
            "openai": _Names(("AWS_BEDROCK_BASE_URL",), _AWS_KEY, _AWS_REGION),
            "anthropic": _Names(("ANTHROPIC_BEDROCK_BASE_URL",), _AWS_KEY, _AWS_REGION),
        },
        price_list="aws",
        login_variables=("AWS_",),
        has_regions=True,
    ),
    "vertex": ProviderInfo(
        {
            "openai": _Names(
                region=("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"),
                project=("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"),
            ),
            "anthropic": _Names(
                base_url=("ANTHROPIC_VERTEX_BASE_URL",),
                region=("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"),
                project=("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"),
            ),
        },
        price_list="google",
        login_variables=("GOOGLE_APPLICATION_CREDENTIALS",),
        has_regions=True,
    ),
}


def is_key_variable(name: str) -> bool:
    """Tell whether an environment variable holds a provider's key, even one that no role uses."""
    if name == "AZURE_TOKEN_CREDENTIALS":  # it only says which kind of login to use
        return False
    if name.startswith(("OPENAI_", "ANTHROPIC_", "AWS_", "AZURE_")) and KEY_LIKE_NAME.search(name):
        return True
    return name.endswith(("_API_KEY", "_TOKEN_BEDROCK"))


def ambient_url(provider: Cloud | None, vendor: Vendor, environ: Mapping[str, str]) -> str:
    """Return the environment's or the vendor's URL, or "" where a cloud's SDK is to make it."""
    if name := _first_set(PROVIDERS[provider].variables[vendor].base_url, environ):
        return parse_url(name, environ[name].strip())
    resource = environ.get("ANTHROPIC_FOUNDRY_RESOURCE", "").strip()
    if resource and (provider, vendor) == ("azure", "anthropic"):
        return parse_url("ANTHROPIC_FOUNDRY_RESOURCE", f"https://{resource}.services.ai.azure.com")
    return "" if provider else HOSTED_URLS[vendor]


def ambient_key(provider: Cloud | None, vendor: Vendor, environ: Mapping[str, str]) -> str | None:
    names = PROVIDERS[provider].variables[vendor].api_key
    if (provider, vendor) == (None, "anthropic") and _first_set(("ANTHROPIC_BASE_URL",), environ):
        names = names[::-1]  # the token is the one that goes with a gateway
    name = _first_set(names, environ)
    return parse_header_value(name, environ[name]) if name else None


def ambient_place(
    provider: Cloud | None, vendor: Vendor, environ: Mapping[str, str]
) -> ModelFields:
    names = PROVIDERS[provider].variables[vendor]
    region, project = _first_set(names.region, environ), _first_set(names.project, environ)
    return ModelFields(
        region=environ[region].strip() if region else None,
        project=environ[project].strip() if project else None,
    )


def _first_set(names: tuple[str, ...], environ: Mapping[str, str]) -> str | None:
    return next((name for name in names if environ.get(name, "").strip()), None)
