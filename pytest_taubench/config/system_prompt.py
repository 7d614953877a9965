"""The file of `--taubench-system-prompt`: text, in which only our two placeholders are special."""

import re
from pathlib import Path

from pytest_taubench._util.documents import MEGABYTE, read_text
from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import one_line

POLICY = "{policy}"
_TICKET = "{ticket}"
_MEANT_FOR_THE_POLICY = re.compile(r"\{\{? {0,3}\w{0,20}policy\w{0,20} {0,3}\}\}?", re.IGNORECASE)


def read_template(path: Path) -> str:
    template = read_text(path, MEGABYTE).strip()
    if not template:
        raise Refusal(f"{path} is empty. Write the agent's prompt there, with {POLICY} in it.")
    if "\0" in template:
        raise Refusal(f"{path} is not a text file. Save the prompt as plain text.")
    found = _MEANT_FOR_THE_POLICY.findall(template)
    if found and POLICY not in found:
        raise Refusal(f"{path} has {one_line(found[0])}, which is not filled in. Write {POLICY}.")
    return template


def filled(template: str, policy: str, ticket: str | None) -> str:
    """Fill in the policy and, in solo mode, the ticket, which is added if it has no placeholder."""
    texts = {POLICY: policy}
    if ticket is not None:
        texts[_TICKET] = ticket
        if _TICKET not in template:
            template += f"\n<ticket>\n{_TICKET}\n</ticket>"
    return re.sub("|".join(map(re.escape, texts)), lambda found: texts[found[0]], template)
