"""An agent that only makes requests, from another process, so that the run's CPU is our side's.

As a program, it is that process, and prints its port. As a conftest, it hands each conversation
to the port in LOAD_PORT, to make LOAD_COUNT requests of the kind LOAD_KIND.
"""

import asyncio
import json
import os
import socket

ORDER = ("get_order_details", {"order_id": "#W2378156"})


def pytest_taubench_agent(context):
    kind, count = os.environ["LOAD_KIND"], int(os.environ["LOAD_COUNT"])

    def in_this_process(text):
        for _ in range(count):
            context.call(*ORDER)
        return "Done."

    def in_the_other(text):
        names = ("policy", "tools", "base_url", "api_key", "mcp_url")
        job = {"kind": kind, "count": count} | {name: getattr(context, name) for name in names}
        with socket.create_connection(("127.0.0.1", int(os.environ["LOAD_PORT"]))) as connection:
            connection.sendall(json.dumps(job).encode() + b"\n")
            assert connection.recv(1), "the load failed"
        return "Done."

    return in_this_process if kind == "context.call" else in_the_other


async def ask_the_gateway(job):
    """With the policy, the tools and ten turns: about 30 KB."""
    import openai

    turns = [{"role": role, "content": "word " * 200} for role in ("assistant", "user") * 5]
    messages = [{"role": "system", "content": job["policy"]}, *turns]
    body = {"messages": messages, "tools": job["tools"], "stream": "stream" in job["kind"]}
    async with openai.AsyncOpenAI(base_url=job["base_url"], api_key=job["api_key"]) as client:
        for _ in range(job["count"]):
            await client.post("/chat/completions", cast_to=str, body=body)


async def call_over_mcp(job):
    import mcp

    mode = "legacy" if "handshake" in job["kind"] else "auto"
    async with mcp.Client(job["mcp_url"], mode=mode, cache=None) as client:
        for _ in range(job["count"]):
            await (client.list_tools() if "list" in job["kind"] else client.call_tool(*ORDER))


async def work(reader, writer):
    try:
        job = json.loads(await reader.readline())
        await (ask_the_gateway if job["kind"].startswith("gateway") else call_over_mcp)(job)
        writer.write(b"!")
    finally:
        writer.close()


async def serve():
    listener = await asyncio.start_server(work, "127.0.0.1", 0, limit=2**20)
    print(listener.sockets[0].getsockname()[1], flush=True)
    await listener.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve())
