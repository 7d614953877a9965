from pytest_taubench._plugin import terminal


def test_progress_is_plain_lines(run, monkeypatch):
    monkeypatch.setattr(terminal, "PROGRESS_SECONDS", 0)
    text = run(limit=2).text
    assert "\ntaubench: 1/2 done, 100.0% passed, 880 tokens, about 0:00:" in text
    assert "\r" not in text
