"""Who takes part in a trial."""

from typing import Literal, get_args

ModelRole = Literal["agent", "user", "judge", "embedding", "reranker"]
# Whoever a fault can be blamed on.
Role = Literal[ModelRole, "sandbox", "harness"]

BuiltInAgent = Literal["oracle", "idle"]
# What is under test: a model behind tau2's stock agent, the user's own agent, or a script.
AgentKind = Literal["model", "own", BuiltInAgent]

BUILT_IN_AGENTS: tuple[BuiltInAgent, ...] = get_args(BuiltInAgent)


def role_name(role: str) -> str:
    """For people to read. Flags, stored keys and notes keep tau2's word for the simulator."""
    return "simulator" if role == "user" else role
