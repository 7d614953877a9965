import re

import pytest

from tests.support.backends import edit
from tests.support.needs import needs
from tests.support.shared import read, write


def findings(outcome):
    return re.findall(r"^(error|warning) +(\S+) \[([\w-]+)\]", outcome.text, re.MULTILINE)


def set_code(code):
    return [{"action_id": "1", "name": "set_code", "arguments": {"code": code}}]


def must_set(code):
    return {"actions": set_code(code), "reward_basis": ["ACTION"]}


def task(task_id, criteria, **rest):
    scenario = {"instructions": f"You are {task_id}, and want 2580 as your code."}
    return {"id": task_id, "user_scenario": scenario, "evaluation_criteria": criteria, **rest}


OPENS = [{"env_type": "user", "func_name": "opens_with", "arguments": {"code": "2580"}}]
BAD_START = {
    "initialization_actions": [
        {"env_type": "assistant", "func_name": "set_code", "arguments": {"code": "x"}}
    ]
}
ERRORS = [
    (task("typo", {"comunicate_info": ["2580"]}), "cannot-start"),
    (task("none", None), "no-criteria"),
    (task("empty", {"communicate_info": [], "reward_basis": ["COMMUNICATE"]}), "no-criteria"),
    (task("default_basis", {"env_assertions": OPENS}), "nothing-counts"),
    (
        task("other_basis", {"actions": set_code("2580"), "reward_basis": ["COMMUNICATE"]}),
        "nothing-counts",
    ),
    (task("refused", {"actions": set_code("258")}), "gold-write-fails"),
    (task("comma", {"communicate_info": ["1,200 coins"]}), "unsayable"),
    (task("no_tool", {"actions": [set_code("2580")[0] | {"name": "set_kode"}]}), "cannot-start"),
    (task("bad_start", {"actions": set_code("2580")}, initial_state=BAD_START), "cannot-start"),
]
SOUND = task("sound", must_set("2580"))
WARNINGS = [
    (
        task("unjudged", must_set("2580") | {"nl_assertions": ["Polite."]}),
        "uncounted-criteria",
    ),
    (task("refusal", {"actions": []}), "idle-passes"),
    (task("same_code", {"actions": set_code("1234")}), "idle-passes"),  # which get_lock supplies
    (
        task(
            "no_restart",
            {
                "actions": set_code("2580"),
                "env_assertions": OPENS,
                "reward_basis": ["ENV_ASSERTION"],
            },
        ),
        "oracle-fails",
    ),
    (SOUND | {"id": "twin"}, "duplicate"),
    (task("guess", must_set("9999"), ticket="Set 9999."), "unsupplied-argument"),
]


@pytest.fixture
def lint(run, taubench):
    return lambda *flags: taubench("lint", f"--data={run.data}", *flags)


def test_the_example_domain_is_found_and_sound(own_domain, lint):
    outcome = lint()
    assert (outcome.status, outcome.text) == (0, "5 tasks of smart_lock: 0 errors, 0 warnings\n")


@pytest.mark.parametrize(
    ("cases", "kind", "status"), [(ERRORS, "error", 1), (WARNINGS, "warning", 0)]
)
def test_each_kind_of_unsound_task_is_named(own_domain, lint, server, cases, kind, status):
    write(own_domain / "tasks.json", [SOUND, *(definition for definition, _ in cases)])
    outcome = lint("--taubench-model=never-asked")
    expected = [(kind, f"smart_lock-{definition['id']}", rule) for definition, rule in cases]
    assert (findings(outcome), outcome.status, server.seen) == (expected, status, [])


def test_an_argument_is_supplied_only_if_some_chain_of_lookups_reaches_it(own_domain, lint):
    source = (own_domain / "smart_lock.py").read_text()
    lookup = '''class AgentTools(ToolKitBase):
    @is_tool(ToolType.READ)
    def look_up(self, key: str) -> str:
        """Look a key up."""
        return {"ann": "box_7", "box_7": "4711", "bob": "0815"}[key]

'''
    (own_domain / "smart_lock.py").write_text(
        source.replace("class AgentTools(ToolKitBase):\n", lookup)
    )
    write(
        own_domain / "tasks.json",
        [task("ann", must_set("4711")), task("eve", must_set("0815"))],
    )
    assert findings(lint()) == [("warning", "smart_lock-eve", "unsupplied-argument")]


def test_retails_failing_gold_writes_are_errors(lint):
    outcome = lint("--category=retail", "--task=0,2,64,105")
    errors = [finding[1:] for finding in findings(outcome) if finding[0] == "error"]
    assert errors == [("retail-64", "gold-write-fails"), ("retail-105", "gold-write-fails")]
    assert outcome.status == 1
    lint("--category=retale").refused("Did you mean 'retail'?")


def test_a_broken_domain_is_refused(own_domain, lint):
    write(own_domain / "tasks.json", read(own_domain / "tasks.json") * 2)
    lint().refused("twice")


@needs("tau3-data")
def test_the_findings_on_the_standard_domains(lint):
    assert lint("--category=airline,retail,telecom").text.splitlines()[-1] == (
        "278 tasks of airline, retail, telecom: 2 errors (gold-write-fails 2), "
        "115 warnings (uncounted-criteria 86, idle-passes 29)"
    )


def test_a_result_that_begins_like_an_error_is_none(own_domain, lint):
    edit("smart_lock.py", '"Done."', '"Failed attempts were reset."')
    assert findings(lint()) == []
