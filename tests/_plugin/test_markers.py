import pytest


@pytest.mark.parametrize(
    ("arguments", "green", "phrase"),
    [
        ("'retial'", False, "Did you mean 'retail'?"),
        ("['retail', 'airline']", False, "assert 0"),
        ("'airline'", True, "1 skipped"),
        ("tasks=['9999']", True, "names task '9999'"),
    ],
)
def test_a_marker_never_drops_a_test_silently(run, pytester, arguments, green, phrase):
    pytester.makepyfile(
        test_own=f"import pytest\n@pytest.mark.taubench({arguments})\ndef test_it(): assert 0"
    )
    outcome = run("test_own.py", model="oracle", task="0", fail_under=1)
    assert (outcome.status == 0, phrase in outcome.text) == (green, True), outcome.text
