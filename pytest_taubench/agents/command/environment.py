"""The environment of an agent's process: ours without the roles' keys, and its conversation's."""

import contextlib
import os
from collections.abc import Iterator
from urllib.parse import urlsplit

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.scratch import ScratchFolder
from pytest_taubench._util.secrets import KEY_LIKE_NAME, scrub, scrub_ours
from pytest_taubench.agents.conversation import LiveConversation
from pytest_taubench.config.endpoint import variable
from pytest_taubench.config.providers import PROVIDERS, is_key_variable
from pytest_taubench.engine.context import TrialContext
from pytest_taubench.schema.roles import OTHER_MODELS, ROLE_KEYS

_LONGEST_VALUE = 120_000  # bytes. Linux starts no process with a variable of 128 KB.
_SHORTEST_SECRET = 8  # a shorter one may be part of anything
_NEVER_INHERITED = {
    *(variable(role, field) for role in ROLE_KEYS for field in ("api_key", "base_url")),
    "TAU2_DATA_DIR",  # which holds the solutions
    "PYTEST_CURRENT_TEST",
    "PYTEST_ADDOPTS",
    "TAUBENCH_POLICY",
}


def environment_for(conversation: LiveConversation, policy: str, seed: int) -> dict[str, str]:
    trial, mcp_url = conversation.trial, conversation.mcp_url()
    environment = _inherited(trial) | {"TAUBENCH_MCP_URL": mcp_url, "TAUBENCH_SEED": str(seed)}
    environment |= _policy_variables(conversation, policy)
    if "agent" in trial.models:
        environment.pop("ANTHROPIC_AUTH_TOKEN", None)
        environment |= _gateway_variables(conversation)
    unproxied = environment.get("no_proxy") or environment.get("NO_PROXY")
    if unproxied != "*":
        hosts = ",".join(filter(None, [unproxied, urlsplit(mcp_url).hostname]))
        environment |= {"no_proxy": hosts, "NO_PROXY": hosts}
    return environment


def _policy_variables(conversation: LiveConversation, policy: str) -> dict[str, str]:
    folder = ScratchFolder("agent")
    conversation.cleanup.callback(folder.remove)
    path, encoded = folder.path / "policy.md", policy.encode(errors="replace")
    path.write_bytes(encoded)
    variables = {"TAUBENCH_POLICY_FILE": str(path)}
    if len(encoded) <= _LONGEST_VALUE:
        variables["TAUBENCH_POLICY"] = encoded.decode()
    else:
        note = "the policy is too long for TAUBENCH_POLICY, and was only in TAUBENCH_POLICY_FILE"
        conversation.trial.meter.note("long_policy", note)
    return variables


def _gateway_variables(conversation: LiveConversation) -> dict[str, str]:
    """Point both vendors' clients at the gateway, so that the wrong one goes nowhere else."""
    return {
        "TAUBENCH_MODEL": conversation.model.endpoint.id,
        "OPENAI_BASE_URL": conversation.base_url("openai"),
        "OPENAI_API_BASE": conversation.base_url("openai"),
        "OPENAI_API_KEY": conversation.api_key(),
        "ANTHROPIC_BASE_URL": conversation.base_url("anthropic"),
        "ANTHROPIC_API_KEY": conversation.api_key(),
    }


def _inherited(trial: TrialContext) -> dict[str, str]:
    """Return our environment without the roles' keys. A key that no role uses is the agent's."""
    keys = set(filter(None, _keys_of_roles(trial)))
    clouds = {each.provider for each in trial.settings.endpoints.values() if each.provider}
    # A login that is found by these may be the one that a role on that cloud uses.
    prefixes = tuple(prefix for cloud in clouds for prefix in PROVIDERS[cloud].login_variables)

    def is_ours(name: str, value: str) -> bool:
        if name in _NEVER_INHERITED or name.startswith((*prefixes, f"{OTHER_MODELS.upper()}_")):
            return True
        if KEY_LIKE_NAME.search(name) and value.strip() in keys:
            return True
        if any(key in value for key in keys if len(key) >= _SHORTEST_SECRET):
            return True
        return not is_key_variable(name) and scrub_ours(value) != value

    # pytest changes the environment on another thread, so a copy is read.
    return {name: value for name, value in os.environ.copy().items() if not is_ours(name, value)}


def _keys_of_roles(trial: TrialContext) -> Iterator[str | None]:
    for endpoint in trial.settings.endpoints.values():
        yield endpoint.key
        for name, value in (*endpoint.headers.items(), *endpoint.query.items()):
            if KEY_LIKE_NAME.search(name) or scrub(value) != value:
                yield value.removeprefix("Bearer ")
    for model in trial.models.values():
        if model.endpoint.has_key_hook:
            with contextlib.suppress(Refusal):  # which that role's first request will report
                yield model.credential().key
