import tomllib

import pytest

from tests.support.backends import append
from tests.support.examples import EXAMPLES
from tests.support.shared import write


@pytest.mark.slow
def test_a_domain_that_a_conftest_registers_as_it_is_imported(run, pytester, example):
    example("tau2_classes")
    pytester.makeconftest("""
        import smart_lock
        from tau2.registry import registry
        registry.register_domain(smart_lock.get_environment, "library")
        registry.register_tasks(lambda task_split_name="base": smart_lock.get_tasks(), "library")
    """)
    synth = tomllib.loads((EXAMPLES / "tau2_synth/taubench.toml").read_text())
    outcome = run(
        **synth | {"category": "library,retail", "model": "oracle", "limit": 5}, apart=True
    )
    assert (outcome.counts(), outcome.ours["config"]["max_steps"]) == ((10, 0, 0), 500)
    assert "DEBUG" not in outcome.text


@pytest.mark.parametrize(
    ("file", "right", "wrong", "phrase"),
    [
        ("tasks.json", '"set_code"', '"set_cod"', "Did you mean 'set_code'?"),
        ("tasks.json", '{"active": true}', '{"activ": true}', "gold action set_plan: missing"),
        (
            "tasks.json",
            '"evaluation_criteria"',
            '"evaluation_critera"',
            "Did you mean 'evaluation_criteria'?",
        ),
        ("tasks.json", '"opens_with"', '"open_with"', "Did you mean 'opens_with'?"),
        ("smart_lock.py", "AgentTools(Account())", "AgentTools(Acount())", "smart_lock.py:"),
    ],
)
def test_a_mistake_in_an_own_domain_is_refused(run, own_domain, file, right, wrong, phrase):
    path = own_domain / file
    path.write_text(path.read_text().replace(right, wrong))
    run(category="smart_lock", model="oracle").refused(phrase)


def test_a_toolkit_need_not_be_hashable(run, own_domain):
    with (own_domain / "smart_lock.py").open("a") as file:
        file.write("\nAgentTools.__hash__ = None  # as for a dataclass\n")
    assert run(category="smart_lock", model="oracle").counts() == (5, 0, 0)


def test_a_second_session_in_one_process_registers_its_domain_again(run, own_domain):
    config = {"category": "smart_lock", "model": "oracle"}
    assert [run(**config).status, run(limit=1, **config).status] == [0, 0]


ELSEWHERE = """
class AgentTools(ToolKitBase):
    @is_tool(ToolType.WRITE)
    def set_code(self, code: str) -> str:
        '''Set the door code.'''
        {write}
        return "Done."

def get_environment(): return Environment("smart_lock", POLICY, AgentTools(Account()))

def get_tasks():
    def task(name, *codes):
        actions = [dict(action_id=c, name="set_code", arguments=dict(code=c)) for c in codes]
        criteria = dict(actions=actions, reward_basis=["DB"])
        return dict(id=name, user_scenario=dict(instructions=f"Use {{codes}}"), evaluation_criteria=criteria)
    return [task("same", "1234"), task("new", "9999"), task("none")]
"""


def test_writes_that_the_reward_cannot_see_are_refused(run, server, own_domain, taubench):
    path, source = own_domain / "smart_lock.py", (own_domain / "smart_lock.py").read_text()
    path.write_text(source + ELSEWHERE.format(write="self.db.code = code"))
    assert run(category="smart_lock", model="oracle", task="same").status == 0
    path.write_text(source + ELSEWHERE.format(write="self.elsewhere = code"))
    for task in ("new", "none"):
        run(category="smart_lock", task=task).refused("set_code changed nothing")
    assert not server.seen
    path.write_text(path.read_text().replace("ToolType.WRITE", ""))
    run(category="smart_lock", task="new").refused("set_code changed nothing")
    linted = taubench("lint", "--category=smart_lock", f"--data={run.data}")
    assert (linted.status, "smart_lock-new [unseen-write]" in linted.text) == (1, True)


STAMPING = """
import time, uuid

@is_tool(ToolType.WRITE)
def set_code(self, code: str) -> str:
    '''Set the door code.'''
    {body}
AgentTools.set_code = set_code
"""


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("self.db.code = code; return uuid.uuid4().hex", "error"),
        ("self.db.code = f'{code} {time.time()}'; return 'Done.'", "failed"),
        ("self.db.code = f'{code} {time.time() // 1}'; return 'Done.'", None),
    ],
)
def test_a_tool_that_is_not_repeatable_is_named(run, own_domain, taubench, body, status):
    action = {"action_id": "1", "name": "set_code", "arguments": {"code": "2580"}}
    task = {"id": "new", "user_scenario": {"instructions": "2580"}}
    write(own_domain / "tasks.json", [task | {"evaluation_criteria": {"actions": [action]}}])
    append("smart_lock.py", STAMPING.format(body=body))
    linted = taubench("lint", f"--data={run.data}")
    assert (linted.status, "[unrepeatable] set_code is not" in linted.text) == (1, True)
    if status:
        outcome = run(category="smart_lock", model="oracle")
        assert (outcome.record["status"], "Replay it" in outcome.text) == (status, False)
        assert "set_code is not repeatable" in outcome.text
