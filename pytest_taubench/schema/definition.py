"""Facts of a task's definition, which is tau2's payload and so a plain dictionary."""

from pytest_taubench._util.documents import Json
from pytest_taubench.schema.conversation import ToolCall, calls_in
from pytest_taubench.schema.task import TaskKey

Definitions = dict[TaskKey, Json]


def initial_state(definition: Json) -> Json:
    return definition.get("initial_state") or {}


def initial_messages(definition: Json) -> list[Json]:
    return initial_state(definition).get("message_history") or []


def initial_calls(definition: Json) -> list[ToolCall]:
    return calls_in(initial_messages(definition))


def criteria(definition: Json) -> Json:
    return definition.get("evaluation_criteria") or {}


def gold_actions(definition: Json) -> list[Json]:
    return criteria(definition).get("actions") or []


def compares_databases(definition: Json) -> bool:
    """Whether tau2 compares them. With neither list, even empty, it just reports a match."""
    return any(criteria(definition).get(key) is not None for key in ("actions", "env_assertions"))


def reward_basis(definition: Json) -> list[str]:
    basis = criteria(definition).get("reward_basis")
    return ["DB", "COMMUNICATE"] if basis is None else list(basis)


def syncs_gold(definition: Json) -> bool:
    """Whether to synchronise the agent's and the customer's sides after each gold action.

    tau2 hashes the gold state without doing so. Where that hash does not count, the stale side
    would only make a right action look wrong.
    """
    return "DB" not in reward_basis(definition)


def judged_assertions(definition: Json) -> list[str]:
    """List the natural-language assertions that the reward depends on."""
    if "NL_ASSERTION" not in reward_basis(definition):
        return []
    return criteria(definition).get("nl_assertions") or []


def scenario_in_prose(definition: Json, *, with_ticket: bool) -> dict[str, str]:
    """Give the customer's instructions under plain headings. A ticket is for solo mode."""
    scenario = definition.get("user_scenario") or {}
    instructions = scenario.get("instructions")
    parts = {
        "persona": scenario.get("persona"),
        "reason_for_call": None,  # which reads best first
        **(instructions if isinstance(instructions, dict) else {"instructions": instructions}),
        "ticket": definition.get("ticket") if with_ticket else None,
    }
    return {
        key.replace("_", " "): str(text).strip()
        for key, text in parts.items()
        if key != "domain" and str(text or "").strip(" .")
    }
