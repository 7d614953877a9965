"""The JSON Schema of a task file, for editors. Its keys are the ones that the reader accepts."""

from pytest_taubench._util.documents import Json

_TEXT = {"type": ["string", "number"]}
_TEXTS = {"anyOf": [_TEXT, {"type": "array", "items": _TEXT}]}
_ONE_KEY = {"type": "object", "minProperties": 1, "maxProperties": 1}
_CALL = {
    "description": "A tool, with its arguments. $tool.field is what an earlier call returned.",
    "anyOf": [
        {"type": "string"},
        _ONE_KEY | {"additionalProperties": {"type": ["object", "null"]}},
    ],
}
_CALLS = {"type": "array", "items": _CALL}
SPEAKERS = {"customer": "user", "agent": "assistant"}
_TURN = _ONE_KEY | {"properties": dict.fromkeys(SPEAKERS, _TEXT), "additionalProperties": False}

CRITERIA = ("actions", "says", "judge")
TASK_KEYS: dict[str, Json] = {
    "id": {"description": "The task's name, unique in its domain.", **_TEXT},
    "customer": {
        "description": "What the customer wants and knows. The agent never sees it.",
        "type": "string",
    },
    "actions": {
        "description": "Calls that lead to the right end state. [] says that nothing may change.",
        **_CALLS,
    },
    "says": {"description": "Texts that the agent must say, in any case.", **_TEXTS},
    "judge": {"description": "Statements about the conversation, for the judge.", **_TEXTS},
    "setup": {"description": "Calls that set the scene, before the conversation.", **_CALLS},
    "history": {"description": "The turns so far.", "type": "array", "items": _TURN},
    "draft": {
        "description": "What to check in a draft. Remove it once you have.",
        "type": "string",
    },
}


def tasks_schema() -> Json:
    task = {"$ref": "#/$defs/task"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "pytest-taubench's tasks",
        "anyOf": [{"type": "array", "items": task}, task],
        "$defs": {
            "task": {
                "type": "object",
                "properties": TASK_KEYS,
                "required": ["id", "customer"],
                "anyOf": [{"required": [name]} for name in CRITERIA],
                "additionalProperties": False,
            }
        },
    }
