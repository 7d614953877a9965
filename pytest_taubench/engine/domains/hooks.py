"""The two hooks by which users give their own domains."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from pytest_taubench._util.errors import Refusal, describe_exception


@dataclass(frozen=True)
class DomainHooks:
    register: Callable[[Any], object] | None = None  # given tau2's registry
    domains: Callable[[], list[Any]] | None = None  # returns what each conftest has returned

    def register_with(self, registry: Any) -> None:
        try:
            if self.register:
                self.register(registry)
        except Exception as error:
            raise Refusal(f"pytest_taubench_register failed: {describe_exception(error)}") from None

    def declared(self) -> list[Any]:
        try:
            returned = self.domains() if self.domains else []
            lists = (each if isinstance(each, Iterable) else [each] for each in returned)
            return [domain for domains in lists for domain in domains]
        except Exception as error:
            raise Refusal(f"pytest_taubench_domains failed: {describe_exception(error)}") from None


NO_HOOKS = DomainHooks()
