"""Async agents on their shared loop, and the clean-up of any agent."""

import asyncio
import threading

import pytest

from pytest_taubench.agents.python import blocked_loop, thread
from pytest_taubench.llm.meter import Meter
from tests.support.server import error
from tests.support.trials import hook_in, play_task

HELD_UP = "an async agent held up the others"


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []


def test_a_module_level_client_serves_every_conversation(run, server, pytester):
    pytester.makeconftest("""
        import openai
        client = openai.AsyncOpenAI(api_key="none", max_retries=0)

        def pytest_taubench_agent(context):
            messages = [{"role": "system", "content": context.policy}]
            async def agent(text):
                messages.append({"role": "user", "content": text})
                while True:
                    reply = await client.chat.completions.create(model="agent", messages=messages)
                    messages.append(reply.choices[0].message.to_dict())
                    if not messages[-1].get("tool_calls"):
                        return messages[-1]["content"]
                    for call in messages[-1]["tool_calls"]:
                        output = context.call(**call["function"])  # as agents for 0.1 do
                        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
            return agent
    """)
    outcome = run(limit=9, concurrency=3, model=None)
    assert (outcome.counts(), HELD_UP in outcome.text) == ((9, 0, 0), False)


def test_conversations_wait_side_by_side(run, server, pytester):
    """All 33 meet at each barrier, which is more than asyncio has threads for by default."""
    pytester.makeconftest("""
        import asyncio, threading
        in_async, in_threads = asyncio.Barrier(33), threading.Barrier(35, timeout=60)
        def pytest_taubench_agent(context):
            async def agent(text):
                await in_async.wait()
                await asyncio.to_thread(in_threads.wait)
                question = [{"role": "user", "content": "Hi"}]
                return (await context.achat(question))["content"]
            def plain(text):
                in_threads.wait()
                return "No."
            return agent if int(context.task.task_id) < 33 else plain
    """)
    outcome = run(limit=35, concurrency=35, timeout=100)
    assert (outcome.summary["errors"], outcome.summary["usage"]["agent"]["requests"]) == (0, 33)
    assert HELD_UP not in outcome.text


def test_a_blocking_chat_gets_a_warning_with_its_line_and_the_fix(run, pytester, capfd):
    pytester.makeconftest("""
        import asyncio
        both = asyncio.Barrier(2)
        def pytest_taubench_agent(context):
            async def agent(text):
                await both.wait()
                return context.chat([{"role": "user", "content": "Hi"}])["content"]
            return agent
    """)
    outcome = run("-W", "error::UserWarning", task="0,1", concurrency=2)
    assert (outcome.text + capfd.readouterr().err).count(f"taubench warning: {HELD_UP}") == 1
    assert outcome.counts() == (0, 2, 0)
    assert (
        f"{HELD_UP}, by blocking their event loop at {pytester.path}/conftest.py:6" in outcome.text
    )
    assert "Await context.acall and context.achat" in outcome.text


def test_an_agent_that_blocks_costs_only_its_own_conversation(run, pytester, monkeypatch):
    """The first does not let go. The second is on its loop, and the third starts after its end."""
    monkeypatch.setattr(blocked_loop, "_STUCK_SECONDS", 0.5)
    pytester.makeconftest("""
        import asyncio, itertools, threading
        both, released, numbers = asyncio.Barrier(2), threading.Event(), itertools.count(1)
        def pytest_taubench_agent(context):
            number = next(numbers)
            async def block(): released.wait(60)
            async def agent(text):
                if number < 3:
                    await both.wait()
                if number == 1:
                    await asyncio.create_task(block())
                if number == 3:
                    released.set()
                await asyncio.sleep(0.01)
                return "No."
            return agent
    """)
    records = run(task="0,1,2", concurrency=2, timeout=3, model=None).records.values()
    found = sorted((record["status"], HELD_UP in str(record["notes"])) for record in records)
    assert found == [("error", True), ("failed", False), ("failed", False)]


@pytest.mark.parametrize(("is_asleep", "warnings"), [(False, 0), (True, 1)])
def test_a_loop_that_only_waits_for_a_core_has_held_nobody_up(monkeypatch, is_asleep, warnings):
    monkeypatch.setattr(blocked_loop, "_is_asleep", lambda _: is_asleep)
    said, meter, stand_still = [], Meter(), threading.Event()

    async def agent():
        watch = blocked_loop.BlockedLoopWatch(asyncio.get_running_loop(), said.append)
        watch.join(Meter())
        watch.adopt(asyncio.current_task(), meter)
        watch.start()
        while not (said or stand_still.wait(0.05)):
            pass
        watch.stop()

    timer = threading.Timer(60 if warnings else 1, stand_still.set)
    timer.start()
    asyncio.run(agent())
    timer.cancel()
    assert len(said) == warnings


def test_an_exit_in_one_conversation_leaves_the_loop_to_the_others(run, pytester):
    pytester.makeconftest("""
        import asyncio, sys
        async def leave(): sys.exit(3)
        def pytest_taubench_agent(context):
            async def agent(text):
                if context.task.task_id == "0":
                    await asyncio.create_task(leave())
                return "No."
            return agent
    """)
    outcome = run(task="0,1", model=None)
    assert outcome.outcomes == {"retail-0": "error", "retail-1": "failed"}
    assert "SystemExit: 3" in outcome.text


def test_the_usual_slips_are_explained(server):
    hook = hook_in("""
        import asyncio, sqlite3
        def pytest_taubench_agent(context):
            database, loop = sqlite3.connect(":memory:"), asyncio.new_event_loop()
            context.on_close(database.close)
            context.on_close(loop.close)
            async def on_another_thread(text): database.execute("select 1")
            async def on_another_loop(text): await loop.create_future()
            async def not_awaited(text): return asyncio.ensure_future(asyncio.sleep(0))
            agents = [lambda text: None, on_another_thread, on_another_loop, not_awaited]
            return agents[int(context.task.task_id)]
    """)
    phrases = ("returned None", "both async, or both plain", "one event loop", "Await it.")
    for task, phrase in zip("0123", phrases, strict=True):
        played = play_task(server, task, hook, model=None)
        assert phrase in str([played.fault.message, *played.notes])


def test_the_context_of_an_earlier_conversation_is_named(run, pytester):
    pytester.makeconftest("""
        contexts = []
        def pytest_taubench_agent(context):
            contexts.append(context)
            return lambda text: contexts[0].call("list_all_product_types")
    """)
    run(task="0,1", model=None).refused("a conversation that is over")


CLOSES = """
    import asyncio, os, signal, threading
    never, both = threading.Event(), asyncio.Barrier(2)
    def pytest_unconfigure(): never.set()

    def pytest_taubench_agent(context):
        task_id, tasks = context.task.task_id, []
        def log(text):
            with open("closed.txt", "a") as file: file.write(f"{task_id} {text}\\n")
        context.on_close(lambda: log("second"))
        context.on_close(lambda: 1 / 0)
        @context.on_close
        async def first():
            assert tasks in ([], [asyncio.current_task()])
            log("first")

        async def waits(text):
            tasks.append(asyncio.current_task())
            if task_id in ("6", "7") and await both.wait():  # which is 0 for one of them
                os.kill(os.getpid(), signal.SIGINT)
            await asyncio.sleep(600)
        def calls(text):
            while True: context.call("list_all_product_types")
        if task_id == "5": raise ValueError("in the hook")
        return {
            "0": lambda text: "No.",
            "1": lambda text: 1 / 0,
            "2": calls,
            "3": waits,
            "4": lambda text: never.wait(),
        }.get(task_id, waits)
"""


def test_on_close_runs_however_the_conversation_ends(run, server, pytester, monkeypatch):
    monkeypatch.setattr(thread, "_UNWINDING_SECONDS", 0.3)
    pytester.makeconftest(CLOSES)
    scenario = run.definitions("retail")["10"]["user_scenario"]["instructions"]["reason_for_call"]
    server.when(
        "user",
        lambda seen: (
            error(400, "no") if scenario[:80] in str(seen.messages[0]["content"]) else None
        ),
    )
    tasks = ["0", "1", "2", "3", "4", "5", "10"]
    records = list(
        run(task=tasks, concurrency=7, timeout=2, max_steps=6, model=None).records.values()
    )
    endings = [r["fault"]["kind"] if r["fault"] else r["termination_reason"] for r in records]
    assert endings == [
        "user_stop",
        "exception",
        "max_steps",
        "timeout",
        "timeout",
        "exception",
        "bad_request",
    ]
    closed = lines_of(pytester.path / "closed.txt")
    for task, record in zip(tasks, records, strict=True):
        assert [line for line in closed if line.split()[0] == task] == [
            f"{task} first",
            f"{task} second",
        ]
        assert "an on_close callback raised ZeroDivisionError" in str(record["notes"])


def test_on_close_runs_when_the_run_is_interrupted(run, pytester):
    pytester.makeconftest(CLOSES)
    outcome = run(task="6,7", concurrency=2, model=None, apart=True)
    assert (outcome.status, "Traceback" in outcome.text) == (2, False)
    assert sorted(lines_of(pytester.path / "closed.txt")) == [
        "6 first",
        "6 second",
        "7 first",
        "7 second",
    ]


def test_a_callback_that_hangs_loses_no_result(server, monkeypatch):
    monkeypatch.setattr(thread, "_CALLBACK_SECONDS", 0.1)
    hook = hook_in("""
        import asyncio
        def pytest_taubench_agent(context):
            context.on_close(lambda: asyncio.sleep(600))
            return lambda text: "No."
    """)
    played = play_task(server, hook=hook, model=None)
    assert (played.reward, played.notes[0]) == (0, "an on_close callback had not ended after 0.1 s")
