"""What an agent on the Responses API leaves to the server to remember."""

from typing import Any

from pytest_taubench._util.documents import Json


class ServerState:
    """The responses of one conversation. A server knows nothing of those that were reused."""

    def __init__(self) -> None:
        self._histories: dict[str, list[Any]] = {}  # by response: its input, and then its output
        self._items: dict[str, Json] = {}

    def spelt_out(self, body: Json) -> Json:
        """Return the same request, with each earlier response or item in the place of its id."""
        earlier = self._histories.get(str(body.get("previous_response_id")))
        if earlier is None and not (self._items and isinstance(body.get("input"), list)):
            return body
        whole = body | {"input": [*(earlier or ()), *map(self._item, _input_of(body))]}
        if earlier is not None:
            del whole["previous_response_id"]
        return whole

    def add(self, spelt_out: Json, response: Json) -> None:
        output = response.get("output") or []
        self._items |= {str(item["id"]): item for item in output if item.get("id")}
        if response.get("id") and not spelt_out.get("previous_response_id"):
            self._histories[str(response["id"])] = [*_input_of(spelt_out), *output]

    def _item(self, given: Any) -> Any:
        is_reference = isinstance(given, dict) and given.get("type") == "item_reference"
        return self._items.get(str(given.get("id")), given) if is_reference else given


def _input_of(body: Json) -> list[Any]:
    given = body.get("input") or []
    return given if isinstance(given, list) else [{"role": "user", "content": given}]
