import shutil
import sys

import pytest

import pytest_taubench
from tests.support.shared import RELEASED_RUN, read


def test_a_run_gives_typed_records_its_summary_and_its_conversations(regression):
    after = regression.after
    run = pytest_taubench.load_run(str(after.folder))
    assert {record.name: record.model_dump() for record in run.records} == after.records
    assert run.summary.model_dump() == after.summary
    assert run.report.gate.verdict == "unmet"
    record = run.records[1]
    assert isinstance(record, pytest_taubench.TrialRecord)
    assert (record.task_id, record.trial, record.usage["agent"].requests) == ("0", 1, 6)
    assert list(run.conversations) == [record.name for record in run.records]
    call, result = run.conversations[record.name][record.explanation.turns[0] :][:2]
    assert call.calls[0].arguments["new_item_ids"] == ["6342039236", "7747408585"]
    assert (result.party, result.result_of) == ("agent", "exchange_delivered_order_items")
    assert pytest_taubench.load_run(after.report_path).folder == after.folder


def test_a_released_run_loads_with_no_engine(pytester):
    program = f"""
import sys
sys.modules.update(tau2=None, openai=None, anthropic=None, pytest=None)
from pytest_taubench import cli, load_run
run = load_run({str(RELEASED_RUN)!r})
print(run.summary.failed, [record.reward for record in run.records], *map(len, run.conversations.values()))
commands = (["show", str(run.folder), "lapsed_plan"], ["rank", str(run.folder)], ["history", str(run.folder)])
sys.exit(sum(map(cli.main, commands)))
"""
    result = pytester.run(sys.executable, "-c", program)
    assert (result.ret, result.outlines[0]) == (0, "2 [0.0, 0.0] 4 4")


def test_a_missing_or_damaged_run_is_refused(tmp_path):
    with pytest.raises(pytest_taubench.Refusal, match="no such path"):
        pytest_taubench.load_run(tmp_path / "nowhere")
    shutil.copytree(RELEASED_RUN, tmp_path / "run")
    (tmp_path / "run/run.json").write_text(str(read(RELEASED_RUN / "run.json")))
    with pytest.raises(pytest_taubench.Refusal, match=r"run\.json.*not valid JSON"):
        pytest_taubench.load_run(tmp_path / "run")
