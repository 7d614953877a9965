"""Amazon Bedrock, on all three protocols."""

import logging
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.llm.providers import base
from pytest_taubench.llm.providers.base import Credential, Login, SdkClient

if TYPE_CHECKING:
    import httpx2

_ANTHROPIC_VERSION = "bedrock-2023-05-31"
_REGION_IN_URL = re.compile(r"//(?:[\w-]+\.)?bedrock-[a-z-]+\.([a-z0-9-]+)\.")
_LOG_IN = "Log in to AWS as for its CLI, or give this model a Bedrock api_key."


def locate(endpoint: Endpoint) -> Endpoint:
    if endpoint.vendor == "openai":
        base.require_extra(endpoint, "openai.providers.bedrock")
    if endpoint.vendor == "anthropic" and endpoint.params.get("stream"):
        base.require_extra(endpoint, "boto3")
    if not (endpoint.key or endpoint.has_key_hook):
        base.require_login_library(endpoint, "boto3")
    in_url = _REGION_IN_URL.search(endpoint.base_url)
    region = (in_url and in_url[1]) or endpoint.region or _region_of_profile(endpoint)
    if not region:
        raise base.lacking(endpoint, "a region", "AWS_REGION")
    endpoint = replace(endpoint, region=region)
    keyless = Credential(base.PLACEHOLDER_KEY)
    url = base.address_of(lambda http: _client(endpoint, keyless, http))
    return replace(endpoint, base_url=url)


def log_in(endpoint: Endpoint) -> Login:
    base.require_login_library(endpoint, "boto3")
    import boto3

    # At DEBUG it logs each reply from AWS, with keys that we do not know yet.
    logging.getLogger("botocore.parsers").setLevel(logging.INFO)
    with base.as_refusal(_LOG_IN):
        found = boto3.Session(region_name=endpoint.region).get_credentials()
    if found is None:
        raise Refusal(f"no AWS credentials were found. {_LOG_IN}")

    def login() -> Credential:
        with base.as_refusal(_LOG_IN):
            latest = found.get_frozen_credentials()
        return Credential(
            latest.secret_key, aws_access_key=latest.access_key, aws_session_token=latest.token
        )

    return login


def connect(endpoint: Endpoint, credential: Credential, http: "httpx2.Client") -> SdkClient:
    client = _client(endpoint, credential, http)
    if endpoint.vendor == "openai":
        return SdkClient(client, base.headers_for(endpoint))
    if _is_mantle(endpoint):
        version = {"anthropic-version": base.ANTHROPIC_VERSION}
        return SdkClient(client, base.headers_for(endpoint, version))
    body_fields = {"anthropic_version": _ANTHROPIC_VERSION}
    if not endpoint.params.get("stream"):
        return SdkClient(client, base.headers_for(endpoint), body_fields)
    base.require_extra(endpoint, "boto3")  # for a stream that an own agent asks for
    from botocore.eventstream import ParserError

    return SdkClient(client, base.headers_for(endpoint), body_fields, (ParserError,))


def _client(endpoint: Endpoint, credential: Credential, http: "httpx2.Client") -> Any:
    """Build the SDK's client. With no base_url, the SDK makes the region's."""
    options = base.client_options(endpoint, http)
    url = endpoint.base_url or None
    if endpoint.vendor == "openai":
        import openai
        from openai.providers import bedrock

        provider = bedrock(
            region=endpoint.region,
            base_url=url,
            api_key=None if credential.aws_access_key else credential.key,
            access_key_id=credential.aws_access_key,
            secret_access_key=credential.key if credential.aws_access_key else None,
            session_token=credential.aws_session_token,
        )
        return openai.OpenAI(provider=provider, **options)
    import anthropic

    if credential.aws_access_key:
        options["aws_access_key"] = credential.aws_access_key
        options["aws_secret_key"] = credential.key
        options["aws_session_token"] = credential.aws_session_token
    else:
        options["api_key"] = credential.key
    if _is_mantle(endpoint):
        return anthropic.AnthropicBedrockMantle(aws_region=endpoint.region, base_url=url, **options)
    if endpoint.params.get("stream"):
        # Only for a client with middleware does the SDK turn AWS's binary frames into events.
        options["middleware"] = [lambda request, call_next: call_next(request)]
    return anthropic.AnthropicBedrock(aws_region=endpoint.region, base_url=url, **options)


def _is_mantle(endpoint: Endpoint) -> bool:
    """Tell whether the endpoint speaks Anthropic's own API, where the usual one has InvokeModel."""
    return endpoint.base_url.endswith("/anthropic")


def _region_of_profile(endpoint: Endpoint) -> str | None:
    try:
        import boto3
    except ImportError:
        return None
    with base.as_refusal("Check AWS_PROFILE, or give this model a region."):
        region: str | None = boto3.Session().region_name
    return region
