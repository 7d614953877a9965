"""Running pytest as a user would, and reading what it wrote."""

import functools
import itertools
import json
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_taubench.schema.report import json_schema
from tests.support.forks import fork_the_workers_server, forked_pytest
from tests.support.savings import fingerprint_once, spare_repeated_work
from tests.support.shared import read

SCHEMA = json_schema()


@dataclass
class Outcome:
    status: int
    text: str
    report_path: Path

    @functools.cached_property
    def json(self):
        import jsonschema  # not at the top: see the note in conftest.py

        report = read(self.report_path)
        jsonschema.Draft202012Validator(SCHEMA).validate(report)
        assert report["exitcode"] == self.status, self.text
        return report

    @property
    def ours(self):
        return self.json["taubench"]

    @property
    def summary(self):
        return self.ours["summary"]

    @property
    def folder(self):
        return Path(self.ours["run"]["folder"])

    @property
    def outcomes(self):
        return {_name(test): test["outcome"] for test in self.json["tests"]}

    @property
    def records(self):
        tests = [test for test in self.json["tests"] if "taubench" in test.get("metadata", {})]
        return {_name(test): test["metadata"]["taubench"] for test in tests}

    @property
    def record(self):
        [only] = self.records.values()
        return only

    @property
    def messages(self):
        return read(self.record["simulation"])["messages"]

    def counts(self):
        return tuple(self.summary[key] for key in ("passed", "failed", "errors"))

    def refused(self, *phrases):
        assert self.status == 4, self.text
        for phrase in phrases:
            assert phrase in self.text
        assert "Traceback" not in self.text


def _name(test):
    return test["nodeid"].removeprefix("taubench::test_task[").removesuffix("]")


class Runner:
    """`run("-x", task="0")`: keywords are config keys, on top of retail against the server."""

    def __init__(self, pytester, server):
        self.pytester, self.server, self.data = pytester, server, server.data
        self._numbers = itertools.count()

    def model(self, name, protocol="openai-chat", **fields):
        url = self.server.root if protocol == "anthropic" else self.server.url
        return {"id": name, "base_url": url, "api_protocol": protocol, **fields}

    def models(self, protocol, **fields):
        roles = {"model": "agent", "user_model": "user", "judge_model": "judge"}
        return {key: self.model(name, protocol, **fields) for key, name in roles.items()}

    def arguments(self, *flags, task=None, **config):
        base = {"category": self.server.domain, "data": str(self.data), "retry_seconds": 0.2}
        config = base | self.models("openai-chat") | {"sample_ids": task} | config
        report = self.pytester.path / f"report-{next(self._numbers)}.json"
        reporting = ["--json-report", f"--json-report-file={report}"]
        return [f"--taubench-config={json.dumps(config)}", *reporting, *flags], report

    def __call__(self, *flags, apart=False, **config):
        """With `apart`, the run gets a process of its own, for what it changes to end with it.

        That process has the plugin and `openai` imported already. `start` gives a new interpreter.
        """
        arguments, report = self.arguments(*flags, **config)
        if apart:
            return Outcome(*forked_pytest(arguments, self.pytester.path), report)
        with pytest.MonkeyPatch.context() as patch:
            spare_repeated_work(patch)
            fingerprint_once(patch, self.data)
            fork_the_workers_server(patch)
            result = self.pytester.runpytest_inprocess(*arguments)
        return Outcome(result.ret, f"{result.stdout}\n{result.stderr}", report)

    def start(self, *flags, **config):
        return Started(*self.arguments(*flags, **config), self.pytester.path)

    def resume(self, stopped):
        """Runs the command that ends this run's output."""
        command = stopped.text.strip().splitlines()[-1].removeprefix("To resume: pytest ")
        status, text = forked_pytest(shlex.split(command), self.pytester.path)
        return Outcome(status, text, stopped.report_path)

    def definitions(self, domain):
        tasks = read(self.data / "tau2/domains" / domain / "tasks.json")
        return {task["id"]: task for task in tasks}

    def copy_of_data(self, *domains):
        root = self.pytester.path / "copied-data"
        for part in ("user_simulator", *(f"domains/{domain}" for domain in domains)):
            shutil.copytree(
                self.data / "tau2" / part, root / "tau2" / part, copy_function=shutil.copyfile
            )
        for folder in root.glob("**/"):
            folder.chmod(0o755)
        return root


class Started:
    def __init__(self, arguments, report, cwd):
        self._report = report
        self.process = subprocess.Popen(
            [sys.executable, "-m", "pytest", *arguments],
            cwd=cwd,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def wait(self):
        text, _ = self.process.communicate(timeout=900)
        return Outcome(self.process.returncode, text, self._report)


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
