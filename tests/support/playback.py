"""Playing recorded conversations back."""

import json

from pytest_taubench.agents.choice import StockAgent
from pytest_taubench.engine.playing.roles import check_agent_reply
from pytest_taubench.llm.exchange import RawCall, Reply
from tests.support.shared import IS_REFERENCE, RECORDED, read
from tests.support.trials import play_task

RECORDINGS = sorted(RECORDED.glob("*.json"))


def playable(path):
    """The file's info, and those of its simulations that this engine has the tools for."""
    results = read(path)

    def within_reach(simulation):
        """The PyPI engine lacks one retail tool, and the mock domain's user tools."""
        called = {c["name"] for m in simulation["messages"] for c in m.get("tool_calls") or []}
        return "get_item_details" not in called and "user_tools" not in simulation["task_id"]

    return results["info"], [s for s in results["simulations"] if IS_REFERENCE or within_reach(s)]


class _Recorded(StockAgent):
    """The agent and the customer say what they said then. The judge is the server's."""

    def __init__(self, simulation, solo):
        self._messages, self._solo = simulation["messages"], solo

    def responders(self, trial):
        agent, user = self._replies("assistant"), self._replies("user")
        return super().responders(trial) | {
            "agent": lambda _: check_agent_reply(next(agent), calls_only=self._solo),
            "user": lambda _: next(user),
        }

    def _replies(self, role):
        for message in self._messages[0 if self._solo else 1 :]:  # after tau2's greeting
            if self._solo and message["content"] == "###STOP###":
                yield Reply(calls=[RawCall("call_done", "done", "{}")])
            elif message["role"] == role:
                calls = message.get("tool_calls") or []
                made = [
                    RawCall(call["id"], call["name"], json.dumps(call["arguments"]))
                    for call in calls
                ]
                yield Reply(message["content"], made)


def play_back(server, info, simulation, **config):
    server.domain = info["environment_info"]["domain_name"]
    solo = "solo" in info["agent_info"]["implementation"]
    return play_task(
        server,
        simulation["task_id"],
        agent=_Recorded(simulation, solo),
        solo_mode=solo,
        max_steps=info["max_steps"],
        max_errors=info["max_errors"],
        **config,
    )
