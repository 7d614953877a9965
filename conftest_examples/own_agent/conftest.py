"""An agent with its own prompt and loop, in place of the model under test.

pytest --taubench-category=retail --taubench-model=MODEL \\
    --taubench-user-model=SIMULATOR --taubench-judge-model=JUDGE
"""


class SupportAgent:
    """One conversation. It is called with the customer's text, and returns its reply."""

    def __init__(self, context):
        self.context = context
        prompt = f"You are our support agent. Confirm before you change anything.\n{context.policy}"
        self.messages = [{"role": "system", "content": prompt}, *context.history]

    def __call__(self, text):
        if self.messages[-1]["role"] != "tool":  # a rewind may take it up in the middle of a reply
            self.messages.append({"role": "user", "content": text})
        while True:
            # For a client of your own, use context.base_url and context.api_key instead.
            reply = self.context.chat(self.messages, self.context.tools)
            self.messages.append(reply)
            if not reply.get("tool_calls"):
                return reply["content"]
            for call in reply["tool_calls"]:
                output = self.context.call(call["function"]["name"], call["function"]["arguments"])
                self.messages.append(
                    {"role": "tool", "tool_call_id": call["id"], "content": output}
                )


def pytest_taubench_agent(context):
    return SupportAgent(context)
