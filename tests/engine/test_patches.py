import sys

import pytest

from pytest_taubench._util.errors import Refusal
from pytest_taubench.engine.patches import patching
from pytest_taubench.engine.patches.table import PATCHES
from tests.support.shared import IS_REFERENCE


def test_each_missing_target_is_refused_by_name_with_its_reason(run, monkeypatch):
    run(model="oracle", task="0")  # which loads the engine
    for patch in PATCHES:
        if not patch.shortcut and (IS_REFERENCE or patch.feature in ("core", "telecom")):
            moved = patching.Patch(f"{patch.target}_moved", patch.reason)
            with pytest.raises(Refusal, match="_moved, which pytest-taubench needs") as refusal:
                patching.apply([moved])
            assert patch.reason in str(refusal.value)


def test_nothing_is_patched_if_any_target_is_missing(run):
    run(model="oracle", task="0")
    utils = sys.modules["tau2.utils.utils"]
    before = utils.get_now
    present = patching.Patch("utils.utils:get_now", "a test", lambda *_: "never")
    with pytest.raises(Refusal):
        patching.apply([present, patching.Patch("no.such.module:name", "a test")])
    assert utils.get_now is before


def test_an_engine_that_lacks_one_is_refused_before_any_request(run, server, fork, monkeypatch):
    path = fork / "evaluator/evaluator_nl_assertions.py"
    path.write_text(path.read_text("utf-8") + "\ndel generate\n", "utf-8")
    monkeypatch.setenv("PYTHONPATH", str(fork.parent))
    bundled = {} if IS_REFERENCE else {"data": None}  # with known data, the engine could load late
    run(task="0", apart=True, **bundled).refused(
        "has no tau2.evaluator.evaluator_nl_assertions.generate"
    )
    assert not server.seen
