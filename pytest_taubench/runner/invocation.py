"""How pytest was invoked, and the command that would resume its run."""

import json
import re
from dataclasses import dataclass

from pytest_taubench._util.secrets import MASK, scrub, scrub_error
from pytest_taubench.config.agent_command import shown_command

# Any other option may be another plugin's, with a key that we never read.
_HARMLESS_OPTION = re.compile(
    r"--(?:taubench|json-report)[\w-]*|--(?:junit-?xml|html|maxfail|dist|tb|color|deselect)"
    r"|-[qvxs]+|-[nkmr].*"
)
_COMMAND_IN_JSON = re.compile(r'("agent_command"\s*:\s*)"(?:[^"\\]|\\.)*"')
_SUGGESTS_A_KEY = re.compile(
    r"(?i)key|token(?!s)|secret|passw|auth|credential|cookie|header|://\S*[@?]"
)


@dataclass(frozen=True)
class Invocation:
    arguments: list[str]
    filters: list[str]  # pytest's own ways of narrowing the run
    processes: int
    maxfail: int


def arguments_to_repeat(invocation: Invocation, command: str | None) -> list[str]:
    """List the arguments for a resume, without the secrets in them or in the agent's `command`."""
    arguments = list(invocation.arguments)
    if command and shown_command(command) != command:
        arguments = [_without(command, text) for text in arguments]
    if invocation.maxfail:
        arguments.append("--maxfail=0")  # or it would stop at the stored failure again
    # Only a value that can hold a key is searched for short placeholder keys too.
    return [
        scrub_error(text) if "{" in text or "://" in text else scrub(text) for text in arguments
    ]


def _without(command: str, argument: str) -> str:
    """It may be a flag's value, or lie in an inline config."""
    in_json = json.dumps(shown_command(command))
    argument = _COMMAND_IN_JSON.sub(lambda found: found[1] + in_json, argument)
    return argument.replace(command, shown_command(command))


def if_fit_to_store(arguments: list[str]) -> list[str] | None:
    """None if they might hold a key, since run folders and pages are passed around."""
    for argument in arguments:
        name = argument.partition("=")[0]
        if name.startswith("-") and not _HARMLESS_OPTION.fullmatch(name):
            return None
        if MASK in argument or _SUGGESTS_A_KEY.search(argument):
            return None
    return arguments
