"""The docs against the product, the layers against the architecture, and the stored formats."""

import ast
import json
import re
import shlex
import shutil
import tomllib

import pytest

from pytest_taubench.settings.options import OPTIONS
from pytest_taubench.settings.resolve import resolve_settings
from tests.support.shared import ROOT, read

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PACKAGE = ROOT / "pytest_taubench"


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    split = filter(None, (shlex.split(line, comments=True) for line in lines))
    return [words for words in split if words[0].endswith(("pytest", "taubench"))]


def test_the_options_table_is_the_parsers(pytester):
    rows = re.findall(
        r"^\| `([\w-]+)` \|(?: `([\w.]+)`)? \|",
        (ROOT / "docs/options.md").read_text().partition("## Models")[0],
        re.MULTILINE,
    )
    assert [(flag, key or flag) for flag, key in rows] == [option[:2] for option in OPTIONS]
    offered = set(
        re.findall(
            r"^  --taubench-([\w-]+)", str(pytester.runpytest("--help").stdout), re.MULTILINE
        )
    )
    assert offered == {flag for flag, _ in rows}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_flags_and_links_exist(page):
    text = page.read_text("utf-8")
    assert set(re.findall(r"--taubench-([a-z-]+)", text)) <= {flag for flag, *_ in OPTIONS}
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        assert (path := page.parent / target if target else page).exists()
        if anchor:
            assert anchor in [
                h.lower().replace(" ", "-")
                for h in re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            ]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page)], ids=lambda page: page.name
)
def test_the_commands_run(run, server, pytester, taubench, monkeypatch, page):
    monkeypatch.setenv("TAU2_DATA_DIR", str(run.data))
    local = {
        "my-model": "agent",
        "http://localhost:8000/v1": server.url,
        "https://api.openai.com/v1": server.url,
        '"gpt-4.1-2025-04-14"': '"user"',
        "v1.0.1": str(run.data),
    }
    for program, *arguments in commands(page):
        for real, stand_in in local.items():
            arguments = [argument.replace(real, stand_in) for argument in arguments]
        if program == "taubench":
            assert taubench(*arguments).status == 0
        else:
            assert pytester.runpytest(*arguments).ret == 0


@pytest.mark.parametrize("page", ["options.md", "migrating.md"])
def test_the_config_examples_are_valid(page):
    [text] = blocks(ROOT / "docs" / page, "toml")
    assert resolve_settings(
        {"config": json.dumps(tomllib.loads(text))}, {}, ROOT
    ).endpoints.keys() >= {"agent", "user", "judge"}


def test_the_python_examples_run(run, pytester):
    agent, _, check, function = blocks(ROOT / "docs/extending.md", "python")
    pytester.makeconftest(agent + check)
    pytester.makepyfile(test_own=function)
    outcome = run("test_own.py", "--deselect=taubench::", model=None, task="0")
    assert (list(outcome.outcomes.values()), outcome.record["status"], outcome.status) == (
        ["passed"],
        "failed",
        1,
    )


def test_imports_point_only_up_the_layers():
    layers = re.findall(
        r"^\| `(\w+)/` \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE
    )
    assert set(layers) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    owners = {"tau2": {"engine"}, "pytest": {"session"}, "xdist": {"session"}}
    for path in PACKAGE.glob("*/**/*.py"):
        layer = path.relative_to(PACKAGE).parts[0]
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                top, _, rest = (getattr(node, "module", None) or node.names[0].name).partition(".")
                assert layer in owners.get(top, {layer}), path
                if top == "pytest_taubench":
                    assert layers.index(rest.partition(".")[0]) <= layers.index(layer), path


@pytest.mark.parametrize("stored", sorted(ROOT.glob("tests/stored/*")), ids=lambda path: path.name)
def test_a_run_of_each_released_format_opens_whole(run, taubench, pytester, stored):
    before = read(stored / "summary.json")
    outcome = taubench("report", stored, "--html=page.html", report=pytester.path / "report.json")
    assert outcome.summary.items() >= before["summary"].items()
    assert outcome.ours["gate"] == before["gate"]
    shutil.copytree(ROOT / "conftest_examples/own_domain", pytester.path, dirs_exist_ok=True)
    replayed = run(replay=str(stored), category=None, judge_model=None, apart=True)
    assert replayed.counts() == outcome.counts()
