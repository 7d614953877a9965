import pytest


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("pass", None),
        ("pytest.skip('not today')", "unexpected skip"),
        ("pytest.xfail('not today')", "unexpected skip"),
        ("pytest.skip(NEEDS['llama'].reason)", "over 15% of the tests skipped"),
    ],
)
def test_a_skip_that_ci_does_not_expect_fails_it(pytester, source, problem):
    pytester.makepyfile(
        f"import pytest\nfrom tests.support.needs import NEEDS\ndef test_it(): {source}"
    )
    result = pytester.runpytest("-ptests.support.needs", "--may-lack=llama", "-m", "not slow")
    assert result.ret == bool(problem)
    assert not problem or problem in str(result.stdout)
