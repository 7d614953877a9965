"""What the tests' agent commands import. It needs only Python's own library, to start quickly."""

import json
import os
import urllib.request


def post(url, body, **headers):
    headers |= {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def mcp(method, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return post(os.environ["TAUBENCH_MCP_URL"], body)["result"]


def call(name, **arguments):
    result = mcp("tools/call", name=name, arguments=arguments)
    return ("error: " if result["isError"] else "") + result["content"][0]["text"]


def ask(messages):
    url, key = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]
    body = {"model": os.environ["TAUBENCH_MODEL"], "messages": messages}
    return post(f"{url}/chat/completions", body, Authorization=f"Bearer {key}")["choices"][0][
        "message"
    ]


def solve():
    """Up to the agent's first words to the customer, which it returns."""
    messages = [
        {"role": "system", "content": os.environ["TAUBENCH_POLICY"]},
        {"role": "user", "content": call("start_conversation")},
    ]
    while (message := ask(messages)).get("tool_calls"):
        [made] = message["tool_calls"]
        output = call(made["function"]["name"], **json.loads(made["function"]["arguments"]))
        messages += [message, {"role": "tool", "tool_call_id": made["id"], "content": output}]
    return message["content"]
