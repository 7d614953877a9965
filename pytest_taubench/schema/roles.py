"""The models' roles. Each is declared here, and a trial's have a field in `RunConfig`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, NewType, cast, get_args

FixedRole = Literal["agent", "user", "judge", "embedding", "reranker", "review"]
# One of an own agent's `other_models`, such as "agent:router".
OtherRole = NewType("OtherRole", str)
ModelRole = FixedRole | OtherRole
# Whoever a fault can be blamed on.
Role = Literal[FixedRole, "sandbox", "harness"]
# When a role is asked: in a part of a trial, or after the run.
Stage = Literal["play", "judging", "search", "review"]

BuiltInAgent = Literal["oracle", "idle"]
# What is under test: a model behind tau2's stock agent, the user's own agent, or a script.
AgentKind = Literal["model", "own", BuiltInAgent]

BUILT_IN_AGENTS: tuple[BuiltInAgent, ...] = get_args(BuiltInAgent)
OTHER_MODELS = "other_models"
_OTHER = "agent:"


@dataclass(frozen=True)
class RoleInfo:
    key: str  # in the config. Its flag and its environment variables are made from it.
    stage: Stage
    title: str
    help: str
    if_unset: str  # what a run that needs it says
    follows: ModelRole | None = None  # from which it takes the fields that it lacks

    @property
    def flag(self) -> str:
        return self.key.replace("_", "-")


ROLES: dict[ModelRole, RoleInfo] = {
    "agent": RoleInfo(
        key="model",
        stage="play",
        title="the endpoint of the model under test",
        help="the model under test: an id, a JSON object, oracle or idle",
        if_unset="no model under test is set (oracle needs no endpoint, and checks the set-up).",
    ),
    "user": RoleInfo(
        key="user_model",
        stage="play",
        title="the simulator",
        help="plays the customer (default: the model under test)",
        if_unset="no simulator is set.",
        follows="agent",
    ),
    "judge": RoleInfo(
        key="judge_model",
        stage="judging",
        title="the judge",
        help="the judge of natural-language assertions (required)",
        if_unset="no judge is set. It is required, and never defaults to the model under test.",
    ),
    "embedding": RoleInfo(
        key="embedding_model",
        stage="search",
        title="the embedding model",
        help="the embedder of dense retrieval variants",
        if_unset="this retrieval variant needs an embedding model; bm25 needs none.",
    ),
    "reranker": RoleInfo(
        key="reranker_model",
        stage="search",
        title="the reranker",
        help="the reranker (default: the model under test)",
        if_unset="this retrieval variant needs a reranker.",
        follows="agent",
    ),
    "review": RoleInfo(
        key="review_model",
        stage="review",
        title="the reviewer",
        help="reads the failures for `taubench review` (default: the judge)",
        if_unset="no model is set to read the failures, and no judge that could.",
        follows="judge",
    ),
}
ROLE_KEYS: dict[ModelRole, str] = {role: info.key for role, info in ROLES.items()}
TRIAL_ROLE_KEYS = {role: key for role, key in ROLE_KEYS.items() if ROLES[role].stage != "review"}


def other_role(name: str) -> OtherRole:
    return OtherRole(_OTHER + name)


def other_name(role: str) -> str | None:
    """Return the name by which the agent asks for this model, if it is one of `other_models`."""
    return role.removeprefix(_OTHER) if role.startswith(_OTHER) else None


def has_only_other_models(asked: Collection[str]) -> bool:
    """Tell whether the agent asked some of its other models, and never the one under test."""
    return "agent" not in asked and any(map(other_name, asked))


def owner_of(role: Role | ModelRole) -> Role:
    """Return who makes a role's requests, and so waits for them and answers for them."""
    return "agent" if other_name(role) else cast(Role, role)


def role_key(role: ModelRole) -> str:
    """Say where the config has a role's model."""
    return ROLE_KEYS.get(role) or f"{OTHER_MODELS}.{other_name(role)}"


def role_name(role: str) -> str:
    """Name a role for people. Flags and stored keys keep tau2's word for the simulator."""
    return "simulator" if role == "user" else role
