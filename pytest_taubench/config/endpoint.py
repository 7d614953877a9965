"""A role's model: where it is, how to ask it, and what it costs."""

import re
from dataclasses import field
from typing import Literal, get_args

from pydantic.dataclasses import dataclass

from pytest_taubench._util.documents import Json
from pytest_taubench._util.secrets import MASK, map_keys_in
from pytest_taubench.schema.roles import ModelRole, owner_of, role_key, role_name

ApiProtocol = Literal["openai-chat", "openai-responses", "anthropic"]
Vendor = Literal["openai", "anthropic"]  # whose SDK, and whose environment variables
Cloud = Literal["azure", "bedrock", "vertex"]
PriceKind = Literal["input", "output", "cached_input", "cache_write"]
Prices = dict[PriceKind, float]  # US dollars per million tokens
VariableField = Literal["id", "base_url", "api_key", "api_protocol", "version"]

PROTOCOLS: tuple[ApiProtocol, ...] = get_args(ApiProtocol)
CLOUDS: tuple[Cloud, ...] = get_args(Cloud)
HOSTED_URLS: dict[Vendor, str] = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
}


NO_VERSION = (
    "{} may stand for other weights tomorrow. To reuse its replies, give it a version that "
    "changes whenever it does ({}), in the run that is reused too."
)
# As in gpt-4o-2024-08-06, gpt-4-0613, claude-haiku-4-5@20251001, or a fine-tuned model's id.
_SNAPSHOT = re.compile(r"^ft:|-(\d{4}-\d\d-\d\d|[01]\d[0-3]\d)$|[-@]20\d{6}(-v\d+(:\d+)?)?$")


@dataclass(frozen=True)
class Endpoint:
    role: ModelRole
    id: str
    base_url: str  # without credentials or a query, so it is safe to show; may be empty on a cloud
    protocol: ApiProtocol
    key: str | None = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    query: dict[str, str] = field(repr=False)
    params: Json = field(repr=False)
    timeout: float | None  # for one request
    prices: Prices | None
    ambient: bool  # whether the SDK's own environment variables were meant for this host
    provider: Cloud | None = None
    region: str | None = None
    project: str | None = None
    rpm: float | None = None
    tpm: float | None = None
    has_key_hook: bool = False
    version: str | None = None  # any text that changes whenever the model does

    def __str__(self) -> str:
        return f"{self.id} at {self.base_url or self.provider} ({self.protocol})"

    @property
    def rate_limit_key(self) -> tuple[str, str | None, str]:
        """What a rate limit applies to: one model at one endpoint, on whichever protocol."""
        return self.base_url.removesuffix("/v1"), self.project, self.id

    @property
    def ceilings(self) -> str:
        """The user's rate limits in words, or an empty string."""
        given = {"rpm": self.rpm, "tpm": self.tpm}
        return " and ".join(f"{name} = {value:,.10g}" for name, value in given.items() if value)

    @property
    def has_changing_key(self) -> bool:
        return self.has_key_hook or (self.provider is not None and self.key is None)

    @property
    def vendor(self) -> Vendor:
        return vendor_of(self.protocol)

    @property
    def lacks_key(self) -> bool:
        has_one = self.key or self.headers or self.has_changing_key
        return self.base_url in HOSTED_URLS.values() and not has_one

    @property
    def missing_key(self) -> str:
        """What to say if it `lacks_key`."""
        return (
            f"the {role_name(self.role)} model, {self}, has no key. Set "
            f"{variable(self.role, 'api_key')}, or {variable(self.role, 'base_url')} if it is "
            "served elsewhere."
        )

    @property
    def is_snapshot(self) -> bool:
        return is_snapshot(self.id, self.base_url, self.provider)

    @property
    def may_be_reused(self) -> bool:
        """Whether stored replies may stand in for it. The agent's models must be the same."""
        return owner_of(self.role) != "agent" or bool(self.version) or self.is_snapshot

    def public(self) -> Json:
        optional = ("version", "provider", "region", "project", "rpm", "tpm")
        return {
            "id": self.id,
            "base_url": self.base_url,
            "api_protocol": self.protocol,
            "params": map_keys_in(self.params, lambda _: MASK),
            "prices": self.prices,
            **{name: getattr(self, name) for name in optional if getattr(self, name)},
        }


def is_snapshot(model_id: str, base_url: str | None, provider: str | None) -> bool:
    """Tell whether an id fixes a model's weights. On Azure, it is a name that the user chose."""
    is_vendors = base_url in HOSTED_URLS.values() or provider in ("bedrock", "vertex")
    return is_vendors and bool(_SNAPSHOT.search(model_id))


def vendor_of(protocol: ApiProtocol | None) -> Vendor:
    return "anthropic" if protocol == "anthropic" else "openai"


def variable(role: ModelRole, model_field: VariableField) -> str:
    """Name the environment variable that sets this field, such as JUDGE_MODEL_BASE_URL."""
    ending = "name" if model_field == "id" else model_field
    return re.sub(r"\W", "_", f"{role_key(role)}_{ending}".upper(), flags=re.ASCII)
