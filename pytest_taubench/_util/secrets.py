"""Keys: remembered as they are read, and removed from text on its way to a file or the screen.

Nothing is removed from what a model, a tool or the evaluator gets.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import quote

MASK = "***"
KEY_LIKE_NAME = re.compile(
    r"(?i)(?:^|[_-])(?:(?:api)?key|(?<!stop_)(?<!eos_)token|secret|password|authorization|cookie"
    r"|credentials?|sig|signature|code|auth)$"
)

# Of a variable or an option of the user's own. The second kind may name a queue or a project.
_SECRET_NAME = re.compile(
    r"(?i)(?:api[_-]?key|token|secret|password|passwd|passphrase|authorization|bearer)(?![a-z])"
)
_SECRET_LIKE_NAME = re.compile(
    r"(?i)(?:^|[_-])(?:keys?|pass|pwd|pat|auth|cookie|credentials?|dsn|webhook)(?:$|[_-])"
)
# Each has one group, which is a secret by its form or by what comes before it.
_RECOGNISABLE = re.compile(
    r"://[^/\s:@]*:(?!\d+/)([^\s@]+)@"
    r"|://([^/\s:@]{16,})@"
    r"|\b(?:Bearer|Basic|Token) ([\w.~+/=-]*[\d=][\w.~+/=-]{3,})"
    r"|\b(sk-[\w-]{16,})"
    r"|(?i:(?:api[_-]?key|token|secret|password)['\"]?\s?[=:]\s?['\"]?)([\w.~+/=-]{8,})"
    r"|[?&](?:key|sig|signature|auth)=([^&\s]{8,})"
)
_TOKEN_PREFIX = "taubench-token-"
_TOKEN = re.compile(f"{_TOKEN_PREFIX}[0-9a-f]{{32}}")
# In JSON or a repr, a word may follow an escape, such as that of a line break.
_WORD_START = r"(?:(?<![0-9A-Za-z])|(?<=\\[bfnrt])|(?<=\\x\w{2})|(?<=\\u\w{4})|(?<=\\U\w{8}))"

# Each value with its spellings.
_keys: dict[str, set[str]] = {}
_placeholders: dict[str, set[str]] = {}
_of_the_agent: set[str] = set()  # an own agent's secrets, which its command still inherits


def remember(value: str, *, of_the_agent: bool = False, is_doubtful: bool = False) -> None:
    """Have `scrub` remove this value from now on. A doubtful one is treated as a placeholder."""
    value = value.strip().removeprefix("Bearer ").removeprefix("Basic ")
    if not value:
        return
    if of_the_agent and value not in known():
        _of_the_agent.add(value)
    escaped = json.dumps(value)[1:-1]
    spellings = {value, escaped, escaped.replace("/", "\\/"), quote(value, safe="")}
    spellings |= {json.dumps(each)[1:-1] for each in spellings}  # in JSON that is held as text
    is_word = len(value) < 6 or (len(value) < 16 and (value.isalpha() or value.isdigit()))
    if is_word or is_doubtful:
        _placeholders[value] = spellings
    else:
        _keys[value] = spellings


def remember_agents_secrets(name: str, value: str) -> None:
    """Remember the secrets in a variable or an argument of an own agent, which may print them.

    What only might be one is kept out of its output, but left in conversations and tags.
    """
    if len(value) < 6 or value.startswith("$") or os.path.exists(value):  # noqa: PTH110 (pathlib's may raise)
        return
    for found in _RECOGNISABLE.finditer(value):
        if not (secret := found[found.lastindex or 0]).startswith("$"):
            remember(secret, of_the_agent=True)
    if _SECRET_NAME.search(name):
        remember(value, of_the_agent=True)
    elif _SECRET_LIKE_NAME.search(name):
        remember(value, of_the_agent=True, is_doubtful=not looks_issued(value))
    for part in () if value.startswith("/") else re.split(r"[\s,;:=/@?&]+", value):
        if looks_issued(part):  # or it is a commit's hash
            remember(part, of_the_agent=True, is_doubtful=True)


def remember_agents_variables(environ: Mapping[str, str]) -> None:
    for name, value in environ.items():
        remember_agents_secrets(name, value)


def scrub_ours(text: str) -> str:
    """Remove the keys that an own agent must not get, and leave its own."""
    ours = {value: each for value, each in _keys.copy().items() if value not in _of_the_agent}
    return _remove(ours, _TOKEN.sub(MASK, text))


def new_token() -> str:
    """Make one conversation's token. `scrub` knows it by its form, so none need be remembered."""
    return _TOKEN_PREFIX + os.urandom(16).hex()


def forget_those_in(public_texts: Iterable[str]) -> None:
    """Forget the supposed keys that occur in public texts, such as a tool's name or a model's id.

    Masking one would change the stored conversations, and so their rewards in a replay.
    """
    doubtful = [value for value in _keys.copy() if not looks_issued(value)]
    if not doubtful:
        return  # without reading the texts
    for text in public_texts:
        for value in doubtful:
            if any(spelling in text for spelling in _keys.get(value, ())):
                del _keys[value]


def known() -> list[str]:
    """List what another process must `remember`. It finds the agent's own secrets by itself."""
    return [value for value in (*_keys, *_placeholders) if value not in _of_the_agent]


def scrub(text: str) -> str:
    """Remove keys. Placeholders such as "anything" stay, or conversations would be altered."""
    return _remove(_keys, _TOKEN.sub(MASK, text))


def scrub_error(text: str) -> str:
    """Remove keys and placeholders too, from a message that no model will read."""
    return _remove(_placeholders, scrub(text))


def scrub_output(text: str) -> str:
    """Remove keys from an own agent's output, and whatever else looks like a secret of its own."""

    def masked(found: re.Match[str]) -> str:
        start, end = found.span(found.lastindex or 0)
        return text[found.start() : start] + MASK + text[end : found.end()]

    text = scrub_error(text)
    return _RECOGNISABLE.sub(masked, text)


def scrub_json(value: Any) -> Any:
    """Remove keys from each string, so that the document keeps its shape and its numbers."""
    if isinstance(value, dict):
        return {scrub_json(key): scrub_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [scrub_json(item) for item in value]
    return scrub(value) if isinstance(value, str) else value


def map_keys_in(value: Any, change: Callable[[str], object], name: str = "") -> Any:
    """Apply `change` to each string of a document that is named like a key."""
    if isinstance(value, dict):
        return {key: map_keys_in(item, change, key) for key, item in value.items()}
    if isinstance(value, list):
        return [map_keys_in(item, change, name) for item in value]
    return change(value) if isinstance(value, str) and KEY_LIKE_NAME.search(name) else value


def without_login(url: str) -> str:
    return re.sub(r"(?<=://)[^/@]*@", "", url)


def looks_issued(value: str) -> bool:
    """Tell whether a value looks like an issued key, which stays secret even in a public text."""
    runs = re.findall(r"[0-9A-Za-z]{16,}", value)
    return value.startswith("sk-") or not all(run.isalpha() or run.isdigit() for run in runs)


def _remove(values: dict[str, set[str]], text: str) -> str:
    present = [
        (each, value)
        for value, spellings in values.copy().items()
        for each in spellings
        if each in text
    ]
    # The longest first, since one key may begin with another.
    for spelling, value in sorted(present, key=lambda pair: -len(pair[0])):
        # A short key matches only as a whole word, so that "12345678" leaves order numbers alone.
        start, end = ("", "") if len(value) >= 12 else (_WORD_START, "(?![0-9A-Za-z])")
        text = re.sub(start + re.escape(spelling) + end, MASK, text)
    return text
