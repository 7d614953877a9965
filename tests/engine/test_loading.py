import os

from pytest_taubench.engine.loading import import_engine


def test_no_variable_vanishes_under_the_threads_that_run_beside_the_import(monkeypatch):
    monkeypatch.delenv("PYTHON_DOTENV_DISABLED", raising=False)
    deleted = []
    with monkeypatch.context() as patch:
        patch.setattr(os, "unsetenv", deleted.append)
        import_engine(shortcuts=True)
    assert b"PYTHON_DOTENV_DISABLED" not in deleted
