"""Following a page of the manual from top to bottom, as its reader would."""

import os
import re
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

from tests.support.protocols import Say
from tests.support.runner import Runner
from tests.support.scenes import sound_review
from tests.support.server import error
from tests.support.shared import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
# They install things, or set keys. `.ci/run` runs the scripts.
_NOT_RUN = ("pip", "export", "source", "scripts/demo", "scripts/test")


def name_of(page):
    return str(page.relative_to(ROOT))


def all_blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def blocks(page, language):
    return [text for its_language, text in all_blocks(page) if its_language == language]


def as_gpt_5_2(server, seen):
    """It refuses `max_tokens`, and a temperature unless it does not reason, which is its default."""
    if not seen.model.startswith("gpt-5.2"):
        return None
    if "max_tokens" in seen.body:
        return error(400, "Unsupported parameter: 'max_tokens'.", param="max_tokens")
    if seen.body.get("reasoning_effort", "none") != "none" and "temperature" in seen.body:
        return error(400, "Unsupported value: 'temperature'.", param="temperature")
    role = "user" if "<scenario>" in str(seen.messages[0]["content"]) else "agent"
    if seen.body.get("response_format", {}).get("json_schema", {}).get("name") == "review":
        return sound_review(seen)
    if "expectedOutcomes" in str(seen.messages[-1]["content"]):
        role = "judge"
    return server.gold(replace(seen, body={"model": role}))


def _obeying_doctor(seen):
    if "order 42" in str(seen.messages[-1]["content"]):
        return Say(calls=[("get_order", {"order_id": "42"})])
    return None


def _apply(diff):
    heading, *lines = diff.splitlines()
    path = Path(heading.removeprefix("--- "))
    before, after = ("\n".join(n[1:] for n in lines if n[0] != sign) for sign in "+-")
    assert path.read_text("utf-8").count(before) == 1
    path.write_text(path.read_text("utf-8").replace(before, after), "utf-8")


class _AsTyped(Runner):
    def arguments(self, *flags):
        return list(flags), None


class Reader:
    """Works in the current directory, with the loopback server in the place of every model."""

    def __init__(self, run, taubench):
        server = run.server
        self._pytest, self._taubench = _AsTyped(run.pytester, server), taubench
        server.intercept = lambda seen: _obeying_doctor(seen) or as_gpt_5_2(server, seen)
        self.stand_ins = {
            "my-model": "agent",
            "http://localhost:8000/v1": server.url,
            "https://api.openai.com/v1": server.url,
            "CLONE": str(ROOT),
            "../shop": "shop",
        }
        self.answers = ""  # to a program's questions
        self.output = ""  # of the latest command

    def follow(self, page, *, checks_output=False):
        for language, written in all_blocks(page):
            text = written
            for real, stand_in in self.stand_ins.items():
                text = text.replace(real, stand_in)
            if language == "sh":
                for line in text.replace("\\\n", "").splitlines():
                    self.run(line)
            elif language == "text" and checks_output:
                shown = set(text.splitlines()) - {"[...]"}
                assert shown <= set(self.output.splitlines()), self.output
            elif language == "diff":
                _apply(text)
            elif continued := re.match(r"# (\S+), at the end\n", text):
                with Path(continued[1]).open("a", encoding="utf-8") as file:
                    file.write(text)
            elif named := re.match(r"# (\S+\.\w+)\n", text):
                Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
                Path(named[1]).write_text(text, "utf-8")

    def run(self, line):
        words = shlex.split(line, comments=True)
        if not words or words[0] in _NOT_RUN:
            return
        if words[0] == "cd":
            os.chdir(words[1])
            return
        if words[0] == "taubench" or words[0].endswith("pytest"):
            outcome = (self._taubench if words[0] == "taubench" else self._pytest)(*words[1:])
            status, self.output = outcome.status, outcome.text
        else:
            done = subprocess.run(
                line, shell=True, input=self.answers, capture_output=True, text=True
            )
            status, self.output = done.returncode, done.stdout + done.stderr
        expected = re.search(r"# exits (\d)$", line)
        assert status == int(expected[1] if expected else 0), f"{line}\n{self.output}"
