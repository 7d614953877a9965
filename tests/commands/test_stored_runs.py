import sys


def test_stored_runs_need_no_engine(run, pytester):
    stored = run(model="idle", category="airline", task="0,1,3,4").folder
    blocked = "import sys; sys.modules.update(tau2=None, openai=None, anthropic=None, pytest=None)"
    program = f"{blocked}; from pytest_taubench.cli import main; sys.exit(main())"
    result = pytester.run(
        sys.executable, "-c", program, "report", stored, "--fail-under=75%", "--html=page.html"
    )
    assert (result.ret, result.outlines[-1][:8]) == (0, "gate met")
