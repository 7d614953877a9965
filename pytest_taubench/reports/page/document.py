"""Joining a page's markup, styles, scripts and data into one file."""

import base64
import hashlib
import json
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from pytest_taubench._util.files import atomic
from pytest_taubench._util.secrets import scrub
from pytest_taubench.store.layout import PAGE_DETAIL


@dataclass(frozen=True)
class Assets:
    """A page's files in `assets/`. The scripts are joined in this order, in one scope."""

    body: tuple[str, ...]
    styles: tuple[str, ...]
    scripts: tuple[str, ...]


def packed(detail: Any) -> bytes:
    """Pack a trial's details, which the page unpacks on demand so that thousands open at once."""
    return base64.b64encode(zlib.compress(_json(detail)))


def write_document(path: Path, assets: Assets, data: Any, details: Iterable[bytes] = ()) -> None:
    script = '"use strict";\n' + _joined(assets.scripts)
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = _joined(["frame.html"]).replace("SCRIPT_HASH", script_hash)
    page = page.replace("/*STYLE*/", _joined(assets.styles))
    page = page.replace("<!--BODY-->", _joined(assets.body)).replace("/*SCRIPT*/", script)
    head, middle, tail = re.split("<!--DATA-->|<!--DETAILS-->", page)
    with atomic(path) as file:
        file.write(head.encode())
        file.write(_block("overview", _json(data).replace(b"<", b"\\u003c")))
        file.write(middle.encode())  # the verdict is drawn while the rest still loads
        for index, detail in enumerate(details):
            file.write(_block(f"{PAGE_DETAIL}{index}", detail))
        file.write(tail.encode())


def _joined(names: Iterable[str]) -> str:
    folder = resources.files(__package__).joinpath("assets")
    return "\n".join(folder.joinpath(name).read_text("utf-8") for name in names)


def _json(value: Any) -> bytes:
    """Encode a value without keys. A dataclass becomes an object of its fields."""
    return scrub(json.dumps(value, default=vars)).encode()


def _block(name: str, content: bytes) -> bytes:
    return b'<script type="text/plain" id="%s">%s</script>\n' % (name.encode(), content)
