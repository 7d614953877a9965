"""The plan that pytest would make in this directory, for the commands that only look at it."""

import sys
from collections.abc import Callable, Mapping

import pytest

from pytest_taubench._plugin.settings import read_settings
from pytest_taubench._plugin.user_hooks import user_code
from pytest_taubench._util.errors import Refusal
from pytest_taubench.config.options import Option, flags_by_key
from pytest_taubench.config.settings import Settings
from pytest_taubench.runner.planning.plan import Plan


class Setup:
    """What pytest has read: its ini file, `addopts`, its plugins and the conftests."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.user_code = user_code(config)

    @property
    def chooses_tasks(self) -> bool:
        flags = flags_by_key(self._config.option)
        return bool(flags.keys() & {"category", "config"} or self._config.getini("taubench_config"))

    @property
    def has_own_domains(self) -> bool:
        hooks = (
            self._config.hook.pytest_taubench_domains,
            self._config.hook.pytest_taubench_register,
        )
        return any(hook.get_hookimpls() for hook in hooks)

    def settings(self, overrides: Mapping[str, object] | None = None) -> Settings:
        return read_settings(self._config, overrides)

    def plan(self, settings: Settings) -> Plan:
        return Plan(settings, self.user_code)


def with_setup(
    flags: Mapping[Option, object], command: Callable[[Setup], int], *, or_bare: bool = False
) -> int:
    """Run `command` where pytest, given these flags, would begin its session.

    With `or_bare`, a pytest that cannot start is tried again without conftests and `addopts`.
    """
    statuses = []

    class InPlaceOfTheSession:
        @pytest.hookimpl(tryfirst=True)
        def pytest_cmdline_main(self, config: pytest.Config) -> int:
            statuses.append(command(Setup(config)))
            return 0

    arguments = ["--taubench", *_as_arguments(flags)]
    pytest.main([*arguments], plugins=[InPlaceOfTheSession()])
    if or_bare and not statuses:
        print("taubench: going on without your conftests and addopts", file=sys.stderr)
        pytest.main([*arguments, "--noconftest", "-o", "addopts="], plugins=[InPlaceOfTheSession()])
    if not statuses:
        raise Refusal("pytest cannot start in this directory. Fix what it says above.")
    return statuses[0]


def _as_arguments(flags: Mapping[Option, object]) -> list[str]:
    arguments = []
    for option, given in flags.items():
        flag = f"--taubench-{option.flag}"
        if option.action == "store_true":
            arguments.append(flag)
        elif isinstance(given, list):
            arguments += [f"{flag}={value}" for value in given]
        else:
            arguments.append(f"{flag}={given}")
    return arguments
