"""Usage errors, and the exceptions of users' code, in words."""

import difflib
import functools
import importlib.metadata
import os
import re
import sysconfig
import traceback
from collections.abc import Iterable

from pytest_taubench._util.secrets import scrub_output

# Other harnesses' names, and our flags' names, that spelling alone would not lead from.
_OUR_WORD_FOR = {
    **dict.fromkeys(("api_base", "api_url", "url"), "base_url"),
    **dict.fromkeys(("generation_config", "llm_args"), "params"),
    **dict.fromkeys(("k", "repeats"), "trials"),
    **dict.fromkeys(("domain", "subset_list"), "category"),
    **dict.fromkeys(("task", "task_ids"), "sample_ids"),
    **dict.fromkeys(("model", "name"), "id"),
    **dict.fromkeys(("aws", "amazon"), "bedrock"),
    **dict.fromkeys(("gcp", "google"), "vertex"),
    "requests_per_minute": "rpm",
    "tokens_per_minute": "tpm",
    "num_tasks": "limit",
    "retrieval_config": "retrieval_variant",
}
_MCP_VERSIONS = ((1, 30), (3, 0))  # from the first, and below the second
_ONLY_IN_A_MODEL = ("provider", "region", "project", "rpm", "tpm")


class Refusal(Exception):
    """A usage error. The message names the cause and the fix."""


def unknown(what: str, given: str, valid: Iterable[str]) -> Refusal:
    """Return the usage error for an unknown name, which suggests the nearest valid one."""
    names = list(valid)
    given = given[:240]
    message = f"unknown {what} {given!r}."
    if given in _ONLY_IN_A_MODEL and "model" in names:
        return Refusal(f"{message} Put it inside model, or another role's model.")
    wanted = _OUR_WORD_FOR.get(given.lower(), "")
    alike = wanted if wanted in names else given.lower()
    if nearest := difflib.get_close_matches(alike, names, n=1, cutoff=0.0):
        message += f" Did you mean {nearest[0]!r}?"
    if 1 < len(names) <= 40:
        message += f" Valid: {', '.join(names)}."
    return Refusal(message)


def describe_exception(error: BaseException) -> str:
    """Describe an error, with the user's last frames and the frame that raised it."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not is_our_file(f.filename)]
    own = [frame for frame in frames[:-1] if not is_library_file(frame.filename)]
    places = [f"  at {f.filename}:{f.lineno} in {f.name}" for f in [*own[-3:], *frames[-1:]]]
    return "\n".join([f"{type(error).__name__}: {scrub_output(str(error))[:2000]}", *places])


def first_of(error: BaseException) -> BaseException:
    """Return a group's first error, since its own message says only how many it holds."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def has_older_mcp() -> bool:
    """Tell whether mcp is at version 1, as CrewAI and LangChain's adapters keep it."""
    return importlib.metadata.version("mcp").startswith("1.")


def require_mcp(needed_by: str) -> None:
    try:
        version = importlib.metadata.version("mcp")
    except importlib.metadata.PackageNotFoundError:
        version = ""
    oldest, too_new = _MCP_VERSIONS
    if not oldest <= tuple(map(int, re.findall(r"\d+", version)[:2])) < too_new:
        found = f"{version} is installed" if version else "it is missing"
        raise Refusal(
            f"{needed_by} needs the package mcp, from 1.30 to 2.x, and {found}. "
            'Where the plugin is installed, run: pip install "pytest-taubench[mcp]"'
        )


def is_our_file(filename: str) -> bool:
    return f"{os.sep}pytest_taubench{os.sep}" in filename


@functools.cache
def is_library_file(filename: str) -> bool:
    """Tell whether a file came with Python or an installed package, and so is not the user's."""
    return filename.startswith(sysconfig.get_path("stdlib")) or any(
        f"{os.sep}{name}{os.sep}" in filename for name in ("site-packages", "dist-packages")
    )
