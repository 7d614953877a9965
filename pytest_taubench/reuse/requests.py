"""A request as a list of parts, which are equal exactly when the model is asked the same."""

import functools
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic_core import PydanticSerializationError, to_json

from pytest_taubench._util.documents import Json
from pytest_taubench._util.places import without_places_in
from pytest_taubench._util.secrets import MASK, looks_issued, map_keys_in, scrub
from pytest_taubench._util.text import compact
from pytest_taubench.config.endpoint import ApiProtocol, Endpoint
from pytest_taubench.llm.exchange import HttpRequest, Request, without_nones
from pytest_taubench.reuse.variation import Variation
from pytest_taubench.schema.exchanges import Part
from pytest_taubench.schema.reuse import PartKind
from pytest_taubench.schema.roles import ModelRole, owner_of

# The server checks these against a signature, so they are never altered.
SIGNED = frozenset(
    {
        "data",
        "encrypted_content",
        "extra_content",
        "reasoning_details",
        "signature",
        "thinking",
        "thinking_blocks",
        "thought_signature",
    }
)
_CALL_IDS = frozenset({"id", "call_id", "tool_call_id", "tool_use_id"})
_CONTENT = ("model", "messages", "input", "instructions", "system", "tools")
# The model never sees these, and agents put a new session's id in them.
_BOOKKEEPING = ("metadata", "prompt_cache_key", "safety_identifier", "user")
_HEADERS = ("anthropic-beta", "openai-beta")


class Section(NamedTuple):
    kind: PartKind
    value: Any


def sections_of(endpoint: Endpoint, request: Request) -> list[Section]:
    """Divide a request of ours, as it is before any server's adaptations."""
    defaults = without_nones(vars(request.defaults))
    settings = _settings(endpoint, endpoint.protocol, defaults | endpoint.params, {})
    return [*settings, Section("tools", request.tools), *map(_message, request.messages)]


def sections_of_relayed(
    endpoint: Endpoint, protocol: ApiProtocol, request: HttpRequest
) -> list[Section]:
    body = request.body
    # Marked, since its answer is stored in another form than one to a request of ours.
    params = endpoint.params | {name: body[name] for name in body if name not in _CONTENT}
    params["through_the_gateway"] = True
    sections = _settings(endpoint, protocol, params, request.headers)
    sections.append(Section("tools", body.get("tools")))
    sections += [Section("system", body[key]) for key in ("instructions", "system") if key in body]
    for given in (body[key] for key in ("messages", "input") if key in body):
        sections += map(_message, given if isinstance(given, list) else [given])
    return sections


def sections_of_side_request(endpoint: Endpoint, request: HttpRequest) -> list[Section]:
    protocol: ApiProtocol = "anthropic" if endpoint.vendor == "anthropic" else "openai-chat"
    model, _, *content = sections_of_relayed(endpoint, protocol, request)
    params = {name: each for name, each in request.body.items() if name not in _CONTENT[1:]}
    sent = _settings(endpoint, protocol, params | {"path": request.path}, request.headers)[1]
    return [model, sent, *content]


def sections_of_search(endpoint: Endpoint, search: Json) -> list[Section]:
    return [*_settings(endpoint, endpoint.protocol, endpoint.params, {}), _message(search)]


def in_any_order(transcript: str, variation: Variation) -> Section:
    """Make the part that goes before a judge's last, and is the same for reordered calls."""
    lines = variation.without_noise(transcript).splitlines()
    return _message(sorted(lines, key=lambda line: (variation.replaced(line, lambda _: ""), line)))


def _settings(
    endpoint: Endpoint, protocol: ApiProtocol, params: Json, headers: Mapping[str, str]
) -> list[Section]:
    """Leave out the address: the same model may be served elsewhere, and a new one at the same."""
    model = {"id": endpoint.id, "version": endpoint.version, "api_protocol": protocol}
    # A server of one's own may use any id.
    if owner_of(endpoint.role) == "agent" and not endpoint.version:
        model["is_snapshot"] = str(endpoint.is_snapshot)
    sent = {name: each for name, each in params.items() if name not in _BOOKKEEPING}
    for name, value in (*headers.items(), *endpoint.headers.items()):
        if name.lower() in _HEADERS:
            sent[name.lower()] = value
    return [Section("model", without_nones(model)), Section("params", sent)]


def _message(message: Any) -> Section:
    is_system = isinstance(message, dict) and message.get("role") in ("system", "developer")
    return Section("system" if is_system else "message", message)


@dataclass
class _Thread:
    """A request as far as it has been digested."""

    sections: list[Section] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    call_ids: dict[str, int] = field(default_factory=dict)  # numbered, since they are arbitrary


class Digester:
    """Turns one conversation's requests into parts. Most only add to their role's last."""

    def __init__(self, variation: Variation) -> None:
        self._variation = variation
        self._threads: dict[ModelRole, _Thread] = {}

    def parts(
        self, role: ModelRole, sections: list[Section], *, may_change: bool = False
    ) -> list[Part]:
        thread = self._threads.get(role)
        if thread is None or thread.sections != sections[: len(thread.sections)]:
            thread = self._threads[role] = _Thread()
        for kind, value in sections[len(thread.sections) :]:
            if kind in ("message", "system"):
                thread.parts.append(_of_message(value, self._variation, thread.call_ids))
            else:
                thread.parts.append(_of_what_trials_share(kind, _as_json(value)))
            thread.sections.append(Section(kind, _copy(value) if may_change else value))
        return list(thread.parts)


@functools.lru_cache(maxsize=256)
def _of_what_trials_share(kind: PartKind, text: bytes) -> Part:
    if kind == "tools":  # as written, since a model sees the order of a schema's keys
        return Part(_digest(text))
    return _of_settings(dict(sorted(json.loads(text).items())))


def _of_message(message: Any, variation: Variation, numbers: dict[str, int]) -> Part:
    call_ids: list[str] = []
    signed: list[Any] = []
    said = variation.without_noise(_as_json(_what_is_said(message, call_ids, signed)).decode())
    words = []
    if variation.words:  # scrubbed first, since a key may be cut into several words
        words = variation.words_in(said := scrub(said))
        said = variation.replaced(said, lambda _: "\0")
    places = [numbers.setdefault(each, len(numbers)) for each in call_ids]
    return Part(_digest(said.encode() + _as_json([places, signed])), tuple(words))


def _copy(value: Any) -> Any:
    """Copy JSON in a fraction of `deepcopy`'s time."""
    if isinstance(value, dict):
        return {key: each if type(each) is str else _copy(each) for key, each in value.items()}
    return list(map(_copy, value)) if isinstance(value, list) else value


def _of_settings(settings: Json) -> Part:
    """Its words only serve to name a change. A `language_code` is merely named like a key."""
    sent = map_keys_in(settings, lambda text: MASK if looks_issued(text) else text)
    shown = without_places_in(map_keys_in(settings, lambda _: MASK))
    words = tuple(f"{name}={compact(value, 60)}" for name, value in shown.items())
    return Part(_digest(_as_json(sent)), words)


def _what_is_said(value: Any, call_ids: list[str], signed: list[Any]) -> Any:
    """Put a message in one form, and move its calls' ids and what is signed to the lists."""
    if isinstance(value, list):
        return [_what_is_said(each, call_ids, signed) for each in value]
    if not isinstance(value, dict):
        return value
    said = {}
    for key in sorted(value, key=str):
        each = value[key]
        if key in _CALL_IDS and isinstance(each, str):
            call_ids.append(each)
        elif key in SIGNED and each is not None:
            signed.append({key: each})
        elif key in ("input", "arguments"):  # a tool's own, whatever their names
            said[key] = each
        elif each is not None:
            said[key] = _what_is_said(each, call_ids, signed)
    return said


def _as_json(value: Any) -> bytes:
    try:
        return to_json(value)
    except PydanticSerializationError:  # half of a surrogate pair, or an agent's own object
        return json.dumps(value, default=repr).encode()


def digest_of(value: Any) -> str:
    return _digest(_as_json(value))


def _digest(text: bytes) -> str:
    return hashlib.blake2b(text, digest_size=8).hexdigest()
