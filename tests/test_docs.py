"""The docs against the product, the layers against the architecture, and the stored formats."""

import json
import re
import shlex
import subprocess
import tomllib
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from pytest_taubench.config.options import OPTIONS
from pytest_taubench.config.resolve import resolve_settings
from pytest_taubench.llm.prices import pricing_of
from pytest_taubench.llm.sdks import located
from tests.support.clouds import Cloud
from tests.support.server import error
from tests.support.shared import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(page):
    """Each with the status that the page says it exits with."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    split = [(shlex.split(line, comments=True), line.endswith("# exits 1")) for line in lines]
    return [
        (words, int(fails))
        for words, fails in split
        if words and words[0].endswith(("pytest", "taubench"))
    ]


def as_gpt_5_2(server, seen):
    """It refuses `max_tokens`, and a temperature unless it does not reason, which is its default."""
    if seen.model != "gpt-5.2":
        return None
    if "max_tokens" in seen.body:
        return error(400, "Unsupported parameter: 'max_tokens'.", param="max_tokens")
    if seen.body.get("reasoning_effort", "none") != "none" and "temperature" in seen.body:
        return error(400, "Unsupported value: 'temperature'.", param="temperature")
    is_judging = "expectedOutcomes" in str(seen.messages[-1]["content"])
    return server.gold(replace(seen, body={"model": "judge" if is_judging else "user"}))


def test_the_options_table_is_the_parsers(pytester):
    rows = re.findall(
        r"^\| `([\w-]+)` \|(?: `([\w.]+)`)? \|",
        (ROOT / "docs/options.md").read_text().partition("## Models")[0],
        re.MULTILINE,
    )
    assert {flag: key or flag for flag, key in rows} == {each.flag: each.key for each in OPTIONS}
    offered = set(
        re.findall(
            r"^  --taubench-([\w-]+)", str(pytester.runpytest("--help").stdout), re.MULTILINE
        )
    )
    assert offered == {flag for flag, _ in rows}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_flags_and_links_exist(page):
    text = page.read_text("utf-8")
    assert set(re.findall(r"--taubench-([a-z-]+)", text)) <= {each.flag for each in OPTIONS}
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        assert (path := page.parent / target if target else page).exists()
        if anchor:
            assert anchor in [
                h.lower().replace(" ", "-").replace("'", "")
                for h in re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            ]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page)], ids=lambda page: page.name
)
def test_the_commands_run(run, server, pytester, taubench, monkeypatch, capsys, page):
    monkeypatch.setenv("TAU2_DATA_DIR", str(run.data))
    local = {
        "my-model": "agent",
        "http://localhost:8000/v1": server.url,
        "https://api.openai.com/v1": server.url,
        "v1.0.1": str(run.data),
    }
    server.intercept = lambda seen: as_gpt_5_2(server, seen)
    for line in re.findall(r"^echo .*", "".join(blocks(page, "sh")), re.MULTILINE):
        subprocess.run(line, shell=True, check=True)
    for (program, *arguments), status in commands(page):
        for real, stand_in in local.items():
            arguments = [argument.replace(real, stand_in) for argument in arguments]
        if program == "taubench":
            assert taubench(*arguments).status == status
        else:
            fewer = ["--taubench-limit=4", "-n2"] if "--taubench-trials=4" in arguments else []
            assert pytester.runpytest(*arguments, *fewer).ret == status
    if page.name == "many-runs.md":
        exec(*blocks(page, "python"), {})
        assert "{'step': '0'} 0." in capsys.readouterr().out


def test_the_hosted_models_of_the_docs_and_examples_are_current():
    files = [*PAGES, *ROOT.glob("conftest_examples/*/*.*")]
    # That page says what other harnesses use.
    texts = [path.read_text("utf-8") for path in files if path.name != "migrating.md"]
    assert set(re.findall(r"gpt-[\d.]*\d[\w-]*", "\n".join(texts))) == {"gpt-5.2"}


@pytest.mark.parametrize("params", [{}, {"reasoning_effort": "low"}])
def test_the_examples_simulator_takes_our_requests_with_tools(run, server, params):
    server.domain = "telecom"
    server.intercept = lambda seen: as_gpt_5_2(server, seen)
    outcome = run(task="bf9cd8d0", user_model=run.model("gpt-5.2", params=params))
    assert (outcome.status, bool(outcome.record["notes"])) == (0, bool(params))
    assert server.asked("gpt-5.2")[0].body["tools"]


@pytest.mark.parametrize("page", ["options.md", "migrating.md"])
def test_the_config_examples_are_valid(page):
    [text] = blocks(ROOT / "docs" / page, "toml")
    assert resolve_settings(
        {"config": json.dumps(tomllib.loads(text))}, {}, ROOT
    ).endpoints.keys() >= {"agent", "user", "judge"}


def test_the_python_examples_run(run, pytester):
    _, check, function = blocks(ROOT / "docs/extending.md", "python")
    [agent] = blocks(ROOT / "docs/agents.md", "python")
    pytester.makeconftest(agent + check)
    pytester.makepyfile(test_own=function)
    outcome = run("test_own.py", task="0")
    assert (list(outcome.outcomes.values()), outcome.status) == (["passed"] * 2, 0)
    assert outcome.ours["agent"] == "own"


RECIPES = blocks(ROOT / "docs/providers.md", "toml")


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.split()[1])
def test_each_recipe_is_a_config_that_plays_a_task(run, server, data, pytester, recipe):
    pytester.makefile(".toml", recipe=recipe)
    environ = {"MODEL_API_KEY": "made-up"}
    settings = located(
        resolve_settings({"config": "recipe.toml"}, environ, pytester.path), ["agent"]
    )
    endpoint = settings.endpoint("agent")
    assert (pricing_of(endpoint) is None) == ("localhost" in endpoint.base_url)

    stand_in = Cloud(data) if endpoint.provider else server
    path = urlsplit(endpoint.base_url).path.replace("my-project", "p")
    if not endpoint.provider and path:
        path = "/v1"
    model = tomllib.loads(recipe)["model"] | {
        "base_url": stand_in.root + path,
        "api_key": "made-up",
    }
    stand_in.when(endpoint.id, lambda seen: server.gold(replace(seen, body={"model": "agent"})))
    try:
        assert run(task="0", model=model).status == 0
    finally:
        stand_in.stop()


def test_the_hook_of_the_providers_page_runs(run, server, pytester):
    [hook] = blocks(ROOT / "docs/providers.md", "python")
    pytester.makeconftest(hook.replace("https://gateway.example.org", server.root))
    pytester.makefile(".txt", token="from-the-file-1")
    assert run(task="0").status == 0
    assert {seen.headers["authorization"] for seen in server.seen} == {"Bearer from-the-file-1"}
