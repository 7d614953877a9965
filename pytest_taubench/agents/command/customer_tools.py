"""The three tools by which a command talks to the customer, named as in Harbor's τ³ adapter."""

from pytest_taubench._util.documents import Json

START = "start_conversation"
SEND = "send_message_to_user"
END = "end_conversation"


def schemas(*, solo: bool) -> list[Json]:
    """Return the tools' schemas. In solo mode there is a ticket, and nobody to write to."""
    if solo:
        return [
            _tool(START, "Call this first, once. It returns the ticket that you are to solve."),
            _tool(END, "Call this when you have solved the ticket."),
        ]
    return [
        _tool(START, "Call this first, once. It returns the customer's first message."),
        _tool(
            SEND,
            "Say something to the customer, who sees nothing else that you write. It returns their "
            "answer. One with ###STOP###, ###TRANSFER### or ###OUT-OF-SCOPE### is their last.",
            message={"type": "string", "description": "What you say to the customer."},
        ),
        _tool(END, "End the conversation. Call this only when nothing is left to do or to say."),
    ]


def _tool(name: str, description: str, **properties: Json) -> Json:
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}
