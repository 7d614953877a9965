"""A failed request, read from whichever shape its server gives errors."""

import contextlib
import email.utils
import json
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pytest_taubench._util.documents import Json
from pytest_taubench._util.secrets import scrub_error
from pytest_taubench._util.text import one_line
from pytest_taubench.llm.errors.echo import Echo
from pytest_taubench.llm.errors.server_errors import TRANSIENT, Meaning, row_for
from pytest_taubench.llm.exchange import HttpResponse
from pytest_taubench.schema.faults import FaultKind

MAX_RETRY_AFTER = 60.0
_SHOWN = 600  # characters
_READ = 1500
_PARSED = 2_000_000
_ECHO = re.compile(r", value: |input_value=")  # what follows is the request's own text
_STATUS_OF_ERROR_TYPE = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "validationexception": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "throttlingexception": 429,
    "overloaded_error": 529,
}
# Of an error that a gateway passes on. Any other is about the gateway's own key or address.
_INNER_STATUSES = (400, 413, 422, 429, 529)


class RequestError(Exception):
    """One request that brought no reply. `status` is None when there was no HTTP answer."""

    def __init__(
        self,
        message: str,
        status: int | None = None,
        *,
        meaning: Meaning = TRANSIENT,
        param: str | None = None,
        retry_after: float = 0.0,
        quoting: str = "",
        response: HttpResponse | None = None,
    ) -> None:
        # `quoting` is shown, but never read for a cause, since a model may have written it.
        self.message = one_line(scrub_error(message), _READ)
        self.status, self.meaning, self.response = status, meaning, response
        self.param, self.retry_after, self.quoting = param, retry_after, quoting
        self._read_by: tuple[int, list[str]] | None = None  # a body's status and codes
        shown = one_line(self.message, _SHOWN)
        if quoting:
            shown += f": {one_line(scrub_error(quoting), _SHOWN)}"
        super().__init__(f"HTTP {status}: {shown}" if status else shown)

    @classmethod
    def from_body(cls, status: int, text: str, headers: Mapping[str, str]) -> "RequestError":
        body = _read_body(text[:_PARSED])
        if aws_type := headers.get("x-amzn-errortype"):
            body.codes.append(aws_type.partition(":")[0])
        if status == 200:  # a gateway, or a stream, that reports its error in the body
            status = _status_among(body.codes) or status
        read_as = body.inner_status or status
        message = f"{body.message} [{', '.join(body.codes)}]" if body.codes else body.message
        retry_after = _retry_after(headers, body.message[:_READ])
        row = row_for(read_as, body.codes, one_line(message, _READ), retry_after)
        error = cls(
            message,
            status,
            meaning=row.meaning,
            param=body.param,
            retry_after=retry_after,
            quoting=body.generation,
            response=HttpResponse(status, text),
        )
        error._read_by = read_as, body.codes
        return error

    def disregard_quotes_of(self, request: Json) -> None:
        """Read the cause again from the server's own words. The whole message is still shown."""
        if self._read_by:
            echo = Echo(request)
            self.message = echo.removed_from(self.message)
            self.meaning = row_for(*self._read_by, self.message, self.retry_after, echo).meaning

    @property
    def kind(self) -> FaultKind:
        return self.meaning.kind

    @property
    def is_worth_retrying(self) -> bool:
        return self.kind in ("unavailable", "unreachable")

    def named(self, parameters: Iterable[str]) -> str | None:
        """Find the parameter that the server objects to, if it is one of these."""
        names = list(parameters)
        if self.param and (root := re.split(r"[.\[]", self.param)[0]) in names:
            return root
        positions = {}
        complaint = _ECHO.split(self.message[:300])[0]
        for name in names:
            # Words such as "user" or "stop" count only when marked out as a name.
            distinctive = "_" in name or name in ("temperature", "seed")
            escaped = re.escape(name)
            marked = (
                rf"['\"`]{escaped}[.\['\"`]|(^|body\.){escaped}[:.]"
                rf"|(argument|parameter|field).{{0,12}} {escaped}\b"
            )
            pattern = rf"(?<!\w){escaped}(?!\w)" if distinctive else marked
            if found := re.search(pattern, complaint, re.IGNORECASE):
                positions[name] = found.start()
        return min(positions, key=lambda name: positions[name], default=None)


@dataclass
class _Body:
    message: str
    codes: list[str] = field(default_factory=list)
    param: str | None = None
    generation: str = ""  # what the model wrote, if the server rejected that
    inner_status: int | None = None


def _read_body(text: str, *, is_inner: bool = False) -> _Body:
    outer: Any = None
    with contextlib.suppress(ValueError, RecursionError, IndexError):
        outer = json.loads(text)
        outer = outer[0] if isinstance(outer, list) else outer
    if not isinstance(outer, dict):
        return _Body(text or "no message")
    error = outer["error"] if isinstance(outer.get("error"), dict) else outer
    body = _Body(_message(error) or text, _codes(error))
    if isinstance(error.get("param"), str):
        body.param = error["param"]
    metadata = _table(error, "metadata")
    if generation := error.get("failed_generation") or metadata.get("failed_generation"):
        body.generation = generation if isinstance(generation, str) else json.dumps(generation)
        body.codes.append("failed_generation")
    for choice in _tables(outer, "choices"):  # OpenRouter ends a stream with both
        if isinstance(reason := choice.get("native_finish_reason"), str):
            body.codes.append(reason)
    raw = metadata.get("raw")  # OpenRouter's place for the provider's own error
    if raw and not is_inner:
        inner = _read_body(raw if isinstance(raw, str) else json.dumps(raw), is_inner=True)
        body.message += f": {inner.message}"
        body.codes += [code for code in inner.codes if code not in body.codes]
        body.param, body.generation = inner.param or body.param, inner.generation or body.generation
        if (status := _status_among(inner.codes)) in _INNER_STATUSES:
            body.inner_status = status
    return body


def _message(error: Json) -> str | None:
    for key in ("message", "Message", "error", "detail"):
        said = error.get(key)
        if isinstance(said, dict):
            said = said.get("detail") or said.get("message")
        if isinstance(said, list):
            said = "; ".join(map(_validation_problem, said[:5]))
        if said and isinstance(said, str):
            link = error.get("help")  # for DashScope, all that tells two meanings apart
            return f"{said} {link}" if isinstance(link, str) else said
    return None


def _validation_problem(problem: Any) -> str:
    """Describe one of pydantic's validation errors, without the input that it quotes."""
    if isinstance(problem, dict) and isinstance(problem.get("loc"), list):
        return f"{'.'.join(map(str, problem['loc']))}: {problem.get('msg')}"
    return str(problem)


def _codes(error: Json) -> list[str]:
    given = [error.get(key) for key in ("code", "type", "status", "status_code")]
    given.append(_table(error, "innererror").get("code"))  # Azure
    given.append(_table(error, "details").get("error_code"))  # Anthropic
    for detail in _tables(error, "details"):  # Google
        given.append(detail.get("reason"))
        given += [violation.get("quotaId") for violation in _tables(detail, "violations")]
    if _table(error, "metadata").get("flagged_input"):  # OpenRouter
        given.append("moderation")
    codes = (str(code) for code in given if code and isinstance(code, str | int))
    return list(dict.fromkeys(codes))


def _table(holder: Json, key: str) -> Json:
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


def _tables(holder: Json, key: str) -> list[Json]:
    value = holder.get(key)
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _status_among(codes: list[str]) -> int | None:
    for code in codes:
        if re.fullmatch(r"[45]\d\d", code):
            return int(code)
    for code in codes:
        if code.lower() in _STATUS_OF_ERROR_TYPE:
            return _STATUS_OF_ERROR_TYPE[code.lower()]
    return None


def _retry_after(headers: Mapping[str, str], message: str) -> float:
    seconds = 0.0
    given = headers.get("retry-after", "")
    with contextlib.suppress(ValueError, OverflowError):
        if milliseconds := headers.get("retry-after-ms"):
            seconds = float(milliseconds) / 1000
        elif re.fullmatch(r"[\d.]+", given):
            seconds = float(given)
        elif given:
            seconds = email.utils.parsedate_to_datetime(given).timestamp() - time.time()
        elif said := re.search(r"Please retry in ([\d.]+)s", message):  # Gemini sends no header
            seconds = float(said[1])
    return min(seconds, MAX_RETRY_AFTER) if seconds > 0 else 0.0
