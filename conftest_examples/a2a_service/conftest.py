"""An agent that is already running, as an A2A service. `service.py` is one to try.

pip install "a2a-sdk[http-server]" "pydantic-ai-slim[mcp,openai]" "pytest-taubench[mcp]"
python service.py 9000 &
AGENT_URL=http://127.0.0.1:9000 pytest --taubench-category=retail --taubench-model=MODEL \\
    --taubench-user-model=SIMULATOR --taubench-judge-model=JUDGE

For a service on another machine, or in a container, add --taubench-listen.
"""

import os
import uuid

from a2a.client import ClientCallContext, create_client
from a2a.helpers import get_stream_response_text, new_text_message
from a2a.types import Role, SendMessageRequest


async def pytest_taubench_agent(context):
    service = await create_client(os.environ["AGENT_URL"])
    context.on_close(service.close)
    conversation = str(uuid.uuid4())
    # A2A has no place for these. They go in the metadata, where the service must look for them.
    names = ("policy", "model", "base_url", "api_key", "mcp_url")
    setup = {name: getattr(context, name) for name in names}
    if context.history:
        setup["policy"] += f"\n\nThe conversation so far: {context.history}"

    async def reply(text):
        message = new_text_message(text, context_id=conversation, role=Role.ROLE_USER)
        request = SendMessageRequest(message=message, metadata=setup)
        events = service.send_message(request, context=ClientCallContext(timeout=600))
        return "".join([get_stream_response_text(event) async for event in events])

    return reply
