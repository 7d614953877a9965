"""What a model costs: as the user says, or else as genai-prices lists it for that host."""

import datetime
import importlib.metadata
import ipaddress
import json
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pytest_taubench._util.documents import Json
from pytest_taubench.config.endpoint import Endpoint, PriceKind, Prices
from pytest_taubench.config.providers import PROVIDERS
from pytest_taubench.llm.exchange import Tokens
from pytest_taubench.schema.servers import USERS_PRICES, PriceTier, Pricing

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot

_LISTS_OF_OTHER_HOSTS = {"api.together.ai": "together"}
# Their customers serve models of their own at the same addresses.
_ALSO_SELF_HOSTING = re.compile(
    r"modal\.(run|direct)|databricks|inference\.ml\.azure\.com|/endpoints/(?!openapi)"
)
_AT_THE_LISTED_PRICE = (None, "auto", "default", "standard", "standard_only", "on_demand")
_AT_OTHER_PRICES = ("priority", "flex", "batch", "fast")
_HOUR_OF_CACHE = 2  # times the price of input, at Anthropic
_LISTED_AS: dict[PriceKind, str] = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}


def price(tokens: Tokens | None, pricing: Pricing | None, requests: int = 1) -> float | None:
    """Price tokens. Those of several requests are priced as if each had an equal share."""
    if tokens is None or pricing is None:
        return None
    tier = pricing.tiers[0]
    for higher in pricing.tiers[1:]:
        if tokens.input > higher.above * requests:
            tier = higher
    for_an_hour = tokens.written_for_an_hour or 0
    return (
        (tokens.input - tokens.cached - tokens.cache_written) * tier.input
        + tokens.cached * tier.cached_input
        + (tokens.cache_written - for_an_hour) * tier.cache_write
        + for_an_hour * tier.input * _HOUR_OF_CACHE
        + tokens.output * tier.output
    ) / 1e6


def is_at_known_prices(tokens: Tokens, request: Json, endpoint: Endpoint) -> bool:
    """Tell whether a request got the service that is priced: its params' or the standard one."""
    for name, reported in (("service_tier", tokens.service_tier), ("speed", tokens.speed)):
        service = reported or request.get(name)
        # The user's prices are for whatever a server calls its usual service.
        is_usual = endpoint.prices and not request.get(name) and service not in _AT_OTHER_PRICES
        if not (is_usual or service in (*_AT_THE_LISTED_PRICE, endpoint.params.get(name))):
            return False
    may_be_for_an_hour = tokens.cache_written and tokens.written_for_an_hour is None
    return not (may_be_for_an_hour and '"ttl": "1h"' in json.dumps(request))


def pricing_of(endpoint: Endpoint) -> Pricing | None:
    if endpoint.prices is not None:
        return Pricing(source=USERS_PRICES, tiers=[_tier(0, endpoint.prices)])
    if _ALSO_SELF_HOSTING.search(endpoint.base_url) or not _may_be_hosted(endpoint):
        return None
    if any(endpoint.params.get(n) not in _AT_THE_LISTED_PRICE for n in ("service_tier", "speed")):
        return None
    return _listed_pricing(endpoint)


def _may_be_hosted(endpoint: Endpoint) -> bool:
    """Tell whether the host may be public, without the library, which takes a second to load."""
    host = urlsplit(endpoint.base_url).hostname or ""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return "." in host or endpoint.provider is not None
    return endpoint.provider is not None


def _listed_pricing(endpoint: Endpoint) -> Pricing | None:
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    price_list = _price_list(endpoint, snapshot)
    if price_list is None:
        return None
    model_id = endpoint.id
    if price_list == "google":
        model_id = model_id.removeprefix("google/").removeprefix("models/").replace("@", "-")
    try:
        _, model = snapshot.find_provider_model(model_id, None, price_list, None)
    except LookupError:
        return None
    listed = model.get_prices(datetime.datetime.now(datetime.UTC))
    given = {kind: getattr(listed, name, None) for kind, name in _LISTED_AS.items()}
    rates = {kind: rate for kind, rate in given.items() if rate is not None}
    if "input" not in rates:  # it is priced by something other than tokens
        return None
    starts = {tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())}
    tiers = [
        _tier(above, {kind: _rate_above(above, rate) for kind, rate in rates.items()})
        for above in sorted({0, *starts})
    ]
    version = importlib.metadata.version("genai-prices")
    return Pricing(source=f"genai-prices {version} ({price_list}: {model.id})", tiers=tiers)


def _price_list(endpoint: Endpoint, snapshot: "DataSnapshot") -> str | None:
    """Find a host's price list by its address. The library would also guess from a model's name."""
    if endpoint.provider:
        return PROVIDERS[endpoint.provider].price_list
    parts = urlsplit(endpoint.base_url)
    origin = f"https://{parts.hostname}"
    for provider in snapshot.providers:
        found = re.match(provider.api_pattern, origin + parts.path)
        if found is None:
            continue
        # The patterns are prefixes, and would match api.openai.com.example.org too.
        rest_of_host = origin[found.end() :]
        if not rest_of_host or (found[0].endswith(".") and rest_of_host.isalpha()):
            return provider.id
    return _LISTS_OF_OTHER_HOSTS.get(parts.hostname or "")


def _rate_above(tokens: int, rate: Any) -> float:
    """Return the rate for prompts above this size, from a number or the library's TieredPrices."""
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= tokens]
    return float(reached[-1] if reached else getattr(rate, "base", rate))


def _tier(above: int, prices: Prices) -> PriceTier:
    return PriceTier(
        above=above,
        input=prices["input"],
        output=prices.get("output", 0.0),
        cached_input=prices.get("cached_input", prices["input"]),
        cache_write=prices.get("cache_write", prices["input"]),
    )
