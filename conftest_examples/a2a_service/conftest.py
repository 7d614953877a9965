"""An agent that is already running, as an A2A service. `service.py` is one to try.

pip install "a2a-sdk[http-server]" "pydantic-ai-slim[mcp,openai]" "pytest-taubench[mcp]"
python service.py 9000 &
AGENT_URL=http://127.0.0.1:9000 pytest --taubench-category=retail --taubench-model=MODEL \\
    --taubench-user-model=SIMULATOR --taubench-judge-model=JUDGE

For a service on another machine, or in a container, add --taubench-listen.
"""

import os
import uuid

from a2a.client import ClientCallContext, ClientConfig, create_client
from a2a.helpers import get_artifact_text, get_message_text, new_text_message
from a2a.types import Role, SendMessageRequest, Task, TaskState

ASKS = TaskState.TASK_STATE_INPUT_REQUIRED


async def pytest_taubench_agent(context):
    # Without streaming, a Task comes once, as it stands in the end, and its progress is not said.
    service = await create_client(os.environ["AGENT_URL"], ClientConfig(streaming=False))
    context.on_close(service.close)
    conversation, patient = str(uuid.uuid4()), ClientCallContext(timeout=600)
    already_said = set()
    # A2A has no place for these. They go in the metadata, where the service must look for them.
    names = ("policy", "model", "base_url", "api_key", "mcp_url")
    setup = {name: getattr(context, name) for name in names}
    if context.history:
        setup["policy"] += f"\n\nThe conversation so far: {context.history}"

    open_task = None  # the id of one that is waiting for the customer's answer

    async def reply(text):
        nonlocal open_task
        message = new_text_message(
            text, context_id=conversation, task_id=open_task, role=Role.ROLE_USER
        )
        request = SendMessageRequest(message=message, metadata=setup)
        [answer] = [event async for event in service.send_message(request, context=patient)]
        if answer.HasField("message"):
            return get_message_text(answer.message)
        open_task = answer.task.id if answer.task.status.state == ASKS else None
        return said_in(answer.task, already_said)

    return reply


def said_in(task: Task, already_said: set[str]) -> str:
    """Return a Task's new artifacts and its question, or else its closing words."""
    status = get_message_text(task.status.message)
    if task.status.state not in (ASKS, TaskState.TASK_STATE_COMPLETED):
        # An exception makes the trial an ERROR: the service broke, so nothing was measured.
        raise RuntimeError(f"the Task ended as {TaskState.Name(task.status.state)}: {status}")
    texts = [text for text in map(get_artifact_text, task.artifacts) if text not in already_said]
    already_said.update(texts)
    if task.status.state == ASKS:
        texts.append(status)
    else:
        already_said.clear()  # the next Task has artifacts of its own
    return "\n\n".join(filter(None, texts)) or status
