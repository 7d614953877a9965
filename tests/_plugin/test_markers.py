import pytest


@pytest.mark.parametrize(
    ("arguments", "green", "phrase"),
    [
        ("'retial'", False, "Did you mean 'retail'?"),
        ("['retail', 'airline']", False, "assert 0"),
        ("'airline'", True, "1 skipped"),
        ("tasks=['9999']", True, "names task '9999'"),
        ("skip=False", False, "1 failed, 1 passed in"),
    ],
)
def test_a_marker_never_drops_a_test_silently(run, pytester, arguments, green, phrase):
    pytester.makepyfile(
        test_own=f"import pytest\n@pytest.mark.taubench({arguments})\ndef test_it(): assert 0"
    )
    outcome = run("test_own.py", model="oracle", task="0", fail_under=1)
    assert (outcome.status == 0, phrase in outcome.text) == (green, True), outcome.text


def test_a_malformed_skip_and_a_numeric_reason_affect_only_their_own_tests(run, pytester):
    pytester.makepyfile(
        test_own="""
        import pytest
        @pytest.mark.skip(False, reason="meant as skipif")
        @pytest.mark.taubench(tasks=["0"], xfail={"1": 1234})
        def test_own(taubench_result): ...
    """
    )
    outcome = run("test_own.py", model="idle", task="0,1")
    assert sorted(outcome.outcomes.values()) == ["error", "failed", "xfailed"]
    assert outcome.records["retail-1"]["known_bad"] == "1234"


def test_a_lone_id_is_one_task(run, pytester):
    pytester.makepyfile(
        test_own="""
        import pytest
        @pytest.mark.taubench(skip="11")
        def test_text(): ...
        @pytest.mark.taubench(xfail=19)
        def test_number(): ...
        @pytest.mark.taubench(skip=["21"])
        def test_list(): ...
        @pytest.mark.taubench(skip=0)
        def test_zero(): ...
    """
    )
    records = run("test_own.py", model="idle", task="0,1,9,11,19,21").records.values()
    assert {each["task_id"] for each in records if each["known_bad"]} == {"0", "11", "19", "21"}
