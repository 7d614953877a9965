"""Taking addresses and local paths out of what may be committed."""

import re
from typing import Any

from pytest_taubench._util.documents import short_digest
from pytest_taubench._util.secrets import MASK

_PLACE = re.compile(
    r"(?<=://)[^\s\"'\\]+"
    r"|(?<![\w./:*-])(?:~|[A-Za-z]:)?(?:[/\\]+[\w.@+-]+){2,}"
    r"|\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?"
    r"|(?<![\w.-])(?:[\w-]+(?:\.[\w-]+)+|localhost):\d{2,5}\b"
)
_HOST = re.compile(r"(?<![\w.-])(?:[A-Za-z][\w-]*\.){2,}[A-Za-z]+\b")


def without_places(message: str) -> str:
    """Mask those in a server's message, and whatever else may be a host."""
    return _HOST.sub(MASK, _PLACE.sub(MASK, message))


def without_places_in(settings: Any) -> Any:
    """Mask those in settings. A text that had one gets a digest, so that a change still shows."""
    if isinstance(settings, dict):
        return {key: without_places_in(each) for key, each in settings.items()}
    if isinstance(settings, list):
        return list(map(without_places_in, settings))
    if isinstance(settings, str) and (masked := _PLACE.sub(MASK, settings)) != settings:
        return f"{masked} [{short_digest(settings)[:8]}]"
    return settings
