"""Reading a failed request: is it worth retrying, and what does it blame?"""

import contextlib
import email.utils
import json
import re
import time
from collections.abc import Iterable, Mapping
from typing import Any

from pytest_taubench._util.secrets import scrub_error
from pytest_taubench._util.text import one_line
from pytest_taubench.schema.faults import FaultKind

MAX_RETRY_AFTER = 60.0
_OVERFLOW = re.compile(
    r"context[ _-]?(length|window|size|limit)[ _-]?(\w+ ){0,4}exceed"
    r"|(exceed\w*|longer than|larger than|greater than|too (long|large) for)[ _]"
    r".{0,60}(context[ _](length|window|size|limit)|max\w*[ _](model|seq\w*|prompt|input)[ _]len)"
    r"|maximum (context|prompt) length|(prompt|input) (is |was )?too (long|large)"
    r"|input (token count|length|tokens).{0,40}exceed|too many (input )?tokens"
    r"|`inputs` tokens \+|`inputs` must have less|reduce the length of the (messages|prompt)"
    r"|range of input length|exceeded model token limit|context length is only|overflows the",
    re.IGNORECASE,
)
_RATE_LIMIT = re.compile(r"rate.?limit|per minute|throttl|please wait", re.IGNORECASE)
# llama.cpp's slots share one cache. A request that is too long by itself gets a 400 instead.
_CACHE_FULL = "Context size has been exceeded"
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|credit balance is too low", re.IGNORECASE)
_UNKNOWN_MODEL_OR_KEY = re.compile(
    r"model_not_found|(unknown|invalid|no such) model|not a valid model"
    r"|model.{0,80}(not found|not exist)|(invalid|incorrect)[ _](x-)?api[ _-]key|api key not valid",
    re.IGNORECASE,
)
_USER_MUST_OPEN = re.compile(
    r"first message.{0,40}user|start with a user|roles must alternate", re.IGNORECASE
)
_STATUS_OF_ERROR_TYPE = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


class RequestError(Exception):
    """One request that brought no reply. `status` is None when there was no HTTP answer."""

    def __init__(
        self,
        message: str,
        status: int | None = None,
        *,
        connected: bool = True,
        param: str | None = None,
        retry_after: float = 0.0,
        quoting: str = "",
    ) -> None:
        """`quoting` is shown, but never read for a cause, since a model may have written it."""
        self.message = one_line(scrub_error(message), 600)
        self.status, self.connected = status, connected
        self.param, self.retry_after = param, retry_after
        shown = self.message + (f": {one_line(scrub_error(quoting), 600)}" if quoting else "")
        super().__init__(f"HTTP {status}: {shown}" if status else shown)

    @classmethod
    def from_body(cls, status: int, text: str, headers: Mapping[str, str]) -> "RequestError":
        error: Any = None
        with contextlib.suppress(ValueError, RecursionError, LookupError, AttributeError):
            parsed = json.loads(text)
            parsed = parsed[0] if isinstance(parsed, list) else parsed
            error = parsed.get("error") or parsed
        if not isinstance(error, dict) or not isinstance(error.get("message"), str):
            return cls(text or "no message", status, retry_after=_retry_after(headers))
        labels = [str(error[key]) for key in ("code", "type") if error.get(key)]
        if status == 200:  # a gateway, or a stream, that reports its error in the body
            status = _status_among(labels)
        return cls(
            f"{error['message']} [{', '.join(labels)}]" if labels else error["message"],
            status,
            param=error.get("param") if isinstance(error.get("param"), str) else None,
            retry_after=_retry_after(headers),
        )

    @property
    def kind(self) -> FaultKind:
        status = self.status or 0
        if status in (401, 402, 403, 404, 405, 407, 410) or 300 <= status < 400:
            return "refused"
        if _OUT_OF_CREDIT.search(self.message):
            return "refused"
        if status and _RATE_LIMIT.search(self.message):  # it speaks of too many tokens, too
            return "unavailable"
        if not self.is_crowding and _OVERFLOW.search(self.message):
            return "context_overflow"
        if 400 <= status < 500 and status not in (408, 409, 425, 429, 499):
            return "refused" if _UNKNOWN_MODEL_OR_KEY.search(self.message) else "bad_request"
        return "unavailable" if self.connected else "unreachable"

    @property
    def is_worth_retrying(self) -> bool:
        return self.kind in ("unavailable", "unreachable")

    @property
    def is_crowding(self) -> bool:
        """Whether fewer requests at once would help."""
        return self.status == 429 or (self.status != 400 and _CACHE_FULL in self.message)

    @property
    def wants_user_first(self) -> bool:
        return bool(_USER_MUST_OPEN.search(self.message))

    def named(self, parameters: Iterable[str]) -> str | None:
        """The parameter that the server objects to, if it is one of these."""
        names = list(parameters)
        if self.param and (root := re.split(r"[.\[]", self.param)[0]) in names:
            return root
        positions = {}
        for name in names:
            # Words such as "user" or "stop" count only when marked out as a name.
            distinctive = "_" in name or name in ("temperature", "seed")
            escaped = re.escape(name)
            marked = (
                rf"['\"`]{escaped}[.'\"`]|^{escaped}[:.]|(argument|parameter).{{0,12}} {escaped}\b"
            )
            pattern = rf"(?<!\w){escaped}(?!\w)" if distinctive else marked
            if found := re.search(pattern, self.message[:300], re.IGNORECASE):
                positions[name] = found.start()
        return min(positions, key=lambda name: positions[name], default=None)


def _status_among(labels: list[str]) -> int:
    for label in labels:
        if re.fullmatch(r"[45]\d\d", label):
            return int(label)
    for label in labels:
        if label in _STATUS_OF_ERROR_TYPE:
            return _STATUS_OF_ERROR_TYPE[label]
    return 200


def _retry_after(headers: Mapping[str, str]) -> float:
    seconds = 0.0
    given = headers.get("retry-after", "")
    with contextlib.suppress(ValueError, OverflowError):
        if milliseconds := headers.get("retry-after-ms"):
            seconds = float(milliseconds) / 1000
        elif re.fullmatch(r"[\d.]+", given):
            seconds = float(given)
        elif given:
            seconds = email.utils.parsedate_to_datetime(given).timestamp() - time.time()
    return min(seconds, MAX_RETRY_AFTER) if seconds > 0 else 0.0
