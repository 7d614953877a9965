"""What can be under test. Each kind is an `Agent`, and `choice.py` picks one.

Own agents, in `python/` and `command/`, get a `LiveConversation` and give tau2 an `Adapter`.

- A tool call waits in the conversation's `Inbox`. The adapter, on the trial's thread, hands it to
  the orchestrator as the agent's next message.
- A request goes through its `ModelAccess`, whose `Blame` keeps what became of it.
- Each of `servers/` has a thread and an event loop apart from the agents' loop, so that async code
  can block on `context.call` without a deadlock.
- `LiveConversation.close` runs after the conversation is saved, and before it is graded.
"""
