import pytest

from pytest_taubench.engine.patches import grep
from tests.support.banking import outputs
from tests.support.needs import needs

pytestmark = needs("reference")


def greps(*patterns):
    return [("grep", {"pattern": pattern}) for pattern in patterns]


def test_a_pattern_that_would_never_end_is_a_tool_error(bank):
    calls = greps(r"(.|\n)*overdraft(.|\n)*limit", r"(\w+\s?)+ refund policy", "annual fee")
    outcome = bank("grep_only", calls=calls)
    results = [message for message in outcome.messages if message["role"] == "tool"]
    assert [message["error"] for message in results] == [True, True, False]
    assert "Use a simpler pattern" in results[0]["content"]


@pytest.mark.parametrize("case_sensitive", [False, True])
def test_ordinary_patterns_give_tau2s_results(bank, monkeypatch, case_sensitive):
    calls = greps("overdraft.*limit", r"\$\d+(\.\d\d)?", "(?i)gold|silver", "fee(", "é*", "zzz+")
    kwargs = {"case_sensitive": case_sensitive}
    guarded = outputs(bank("grep_only", calls=calls, retrieval_kwargs=kwargs))
    monkeypatch.setattr(grep, "_could_be_slow", lambda *_: False)
    assert guarded == outputs(bank("grep_only", calls=calls, retrieval_kwargs=kwargs))
    assert "doc_" in guarded[1]
