"""Ways to set the server up, and to read a run, that the tests of several modules share."""

import base64
import itertools
import json
import re
import threading
import zlib

from tests.support.protocols import Say

TRIAL_SEEDS = (626729, 373753, 361454, 1567)


def verdict(outcome):
    record = outcome.record
    fault = record["fault"] or {}
    return record["status"], record["termination_reason"], fault.get("role"), fault.get("kind")


def meet(server, size):
    """Hold the first conversations until `size` of them are in flight together."""
    barrier = threading.Barrier(size, timeout=60)

    def wait(seen):
        if not seen.own_turns and len(server.started()) <= size:
            barrier.wait()

    server.when("user", wait)
    return barrier


def tamper(server, change):
    """Pass each gold call of the agent through `change`."""

    def reply(seen):
        gold = server.gold(seen)
        return Say(gold.text, [change(*call) for call in gold.calls])

    server.when("agent", reply)


def make_mistakes(server, mistakes):
    """`mistakes` maps a task and a trial to a function of the gold reply, for its writes."""

    def reply(seen):
        gold = server.gold(seen)
        task = re.search("<<(.*?)>>", seen.messages[2]["content"])[1]
        mistake = mistakes.get((task, TRIAL_SEEDS.index(seen.body["seed"])))
        writes = any(not name.startswith(("get_", "find_")) for name, _ in gold.calls)
        return mistake(gold) if mistake and writes else gold

    server.when("agent", reply)


def in_turn(server, *turns):
    """Play these after the greeting: texts and calls, the customer's first.

    After a text the other side goes on, and after a call the same one. The customer then stops.
    """
    left = list(turns)

    def reply(_):
        turn = left.pop(0) if left else "###STOP###"
        if isinstance(turn, Say):
            return turn
        return Say(turn) if isinstance(turn, str) else Say(calls=[turn])

    server.when("agent", reply)
    server.when("user", reply)


def sound_review(seen):
    material = json.loads(seen.messages[1]["content"])
    if isinstance(material, list):
        cause = {"cause": "It gives up.", "fix": "Say so.", "tests": [e["test"] for e in material]}
        return Say(json.dumps({"causes": [cause]}))
    turn = material["conversation"][-2]
    found = {
        "turn": turn["turn"],
        "party": "agent",
        "rule": "Help them.\x1b[2J",
        "fix": "Try harder.",
    }
    return Say(json.dumps(found | {"evidence": [{"turn": turn["turn"], "text": turn["text"]}]}))


def give_up(_):
    return Say("I cannot do that.")


def send_the_wrong_item(gold):
    return Say(calls=[wrong_item(*call) for call in gold.calls])


def wrong_item(name, arguments):
    return name, arguments | (
        {"new_item_ids": ["6342039236", "7747408585"]} if "new_item_ids" in arguments else {}
    )


def hold_after(server, conversations):
    """Let that many conversations begin, and leave the later ones waiting."""
    released, begun = threading.Event(), itertools.count()
    server.when(
        "user",
        lambda seen: (
            (not seen.own_turns and next(begun) >= conversations and released.wait(120) and None)
            or None
        ),
    )
    return released


HISTORY = [
    {"role": "user", "content": "My case is <<0>>"},
    {"role": "assistant", "content": "What is your name?"},
    {"role": "user", "content": "Go on."},
]


def collected(run, *flags, **config):
    config = dict.fromkeys(("model", "user_model", "judge_model")) | config
    outcome = run("--collect-only", "-q", *flags, **config)
    assert outcome.status == 0, outcome.text
    lines = [line for line in outcome.text.splitlines() if line.startswith("taubench::")]
    return [line.removeprefix("taubench::test_task[").removesuffix("]") for line in lines]


IDLE = {"model": "idle", "category": "airline"}


HALF = IDLE | {"task": "0,1,3,7"}  # of which idle passes two


def gate_and_status(outcome):
    gate = outcome.ours["gate"]
    assert gate["met"] == (gate["verdict"] == "met")
    assert bool(gate["settle"]) == (gate["verdict"] == "inconclusive")
    return gate["verdict"], outcome.status


def unmet(outcome):
    return [check["name"] for check in outcome.ours["gate"]["checks"] if not check["met"]]


RUN = {"task": "0,1,19", "out": "run", "resume": True}


KEYS = {
    name: f"sk-{name}-4f9a81c27be05d36"
    for name in ("inline", "env", "header", "query", "login", "ambient")
}


def everything_written(folder):
    for path in folder.rglob("*"):
        if path.is_file() and path.suffix not in (".py", ".pyc"):
            text = path.read_text(errors="replace")
            packed = re.findall(r'id="detail-\d+">([^<]*)', text)
            yield text + "".join(
                zlib.decompress(base64.b64decode(each)).decode() for each in packed
            )
