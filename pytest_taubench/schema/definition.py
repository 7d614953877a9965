"""Facts of a task's definition, which is tau2's payload and so a plain dictionary."""

from pytest_taubench._util.documents import Json
from pytest_taubench._util.text import compact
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


def unsayable(definition: Json) -> list[str]:
    """List what the agent must say and cannot: tau2 drops commas from the reply, and not here."""
    facts = criteria(definition).get("communicate_info") or []
    return [fact for fact in facts if "," in fact and "COMMUNICATE" in reward_basis(definition)]


def why_unsayable(fact: str) -> str:
    return (
        f"no reply can match {compact(fact, 80)}, since tau2 removes commas from the reply only. "
        "Write it without them in communicate_info."
    )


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
