import gc
import sys

from pytest_taubench._util.interpreter import tuned_for


def settings():
    return sys.getswitchinterval(), gc.get_threshold()[0]


def test_only_many_threads_change_the_settings_and_only_for_a_while():
    before = settings()
    with tuned_for(16):
        assert settings() == before
    with tuned_for(1024):
        assert all(now > then for now, then in zip(settings(), before, strict=True))
    assert settings() == before
