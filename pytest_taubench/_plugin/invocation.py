"""pytest's arguments, for the command that resumes a run."""

import re

import pytest

from pytest_taubench._util.secrets import MASK, scrub, scrub_error

# Any other option may be another plugin's, with a key that we never read.
_HARMLESS_OPTION = re.compile(
    r"--(?:taubench|json-report)[\w-]*|--(?:junit-?xml|html|maxfail|dist|tb|color|deselect)"
    r"|-[qvxs]+|-[nkmr].*"
)
_SUGGESTS_A_KEY = re.compile(
    r"(?i)key|token(?!s)|secret|passw|auth|credential|cookie|header|://\S*[@?]"
)


def arguments_to_repeat(config: pytest.Config) -> list[str]:
    arguments = [str(argument) for argument in config.invocation_params.args]
    if config.getoption("maxfail"):
        arguments.append("--maxfail=0")  # or it would stop at the stored failure again
    # Only a value that can hold a key is searched for short placeholder keys too.
    return [
        scrub_error(text) if "{" in text or "://" in text else scrub(text) for text in arguments
    ]


def if_fit_to_store(arguments: list[str]) -> list[str] | None:
    """None if they might hold a key, since run folders and pages are passed around."""
    for argument in arguments:
        name = argument.partition("=")[0]
        if name.startswith("-") and not _HARMLESS_OPTION.fullmatch(name):
            return None
        if MASK in argument or _SUGGESTS_A_KEY.search(argument):
            return None
    return arguments
