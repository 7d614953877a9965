"""Keys that may change during a run: a hook's, and the clouds' own.

Only the controlling process asks for them, so each is renewed once, whatever the workers.
"""

import threading
from collections.abc import Callable

from pytest_taubench._util.errors import Refusal, describe_exception
from pytest_taubench.config.endpoint import Endpoint
from pytest_taubench.config.model_fields import parse_header_value
from pytest_taubench.llm.providers import provider_for
from pytest_taubench.llm.providers.base import Credential, Login

KeyHook = Callable[[Endpoint], object]

_HOOK = "pytest_taubench_api_key"


class Keyring:
    """The hook's key comes first, then the configured one, and then the cloud's login."""

    def __init__(self, endpoint: Endpoint, hook: KeyHook | None) -> None:
        self._endpoint, self._hook = endpoint, hook
        self._lock = threading.Lock()
        self._login: Login | None = None
        self._latest: Credential | None = None

    def credential(self, rejected: Credential | None) -> Credential:
        """If the server has `rejected` the latest, its source is asked afresh."""
        with self._lock:
            try:
                if self._login is None or (rejected is not None and rejected == self._latest):
                    self._login = self._log_in()
                self._latest = self._login()
            except Refusal:
                self._login = None
                raise
            self._latest.remember()
            return self._latest

    def _log_in(self) -> Login:
        key = self._key_from_hook() or self._endpoint.key
        if key is None and self._endpoint.provider:
            return provider_for(self._endpoint).log_in(self._endpoint)
        return lambda: Credential(key)

    def _key_from_hook(self) -> str | None:
        try:
            key = self._hook(self._endpoint) if self._hook else None
        except Exception as error:
            raise Refusal(f"{_HOOK} raised {describe_exception(error)}") from None
        return None if key is None else parse_header_value(f"the key from {_HOOK}", key)
