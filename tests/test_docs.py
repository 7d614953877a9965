"""The manual against the product."""

import json
import os
import re
import shutil
import sys
import tomllib
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from pytest_taubench.config.options import OPTIONS
from pytest_taubench.config.resolve import resolve_settings
from pytest_taubench.llm.prices import pricing_of
from pytest_taubench.llm.sending.network import located
from tests.support.backends import GYM, one_turn_customer
from tests.support.clouds import Cloud
from tests.support.manual import PAGES, Reader, as_gpt_5_2, blocks, name_of
from tests.support.needs import needs
from tests.support.shared import ROOT, read
from tests.support.trials import play_task

DOCS = ROOT / "docs"
TUTORIAL = DOCS / "tutorial.md"
TESTED_APART = {
    "tutorial.md",
    "compare.md",
    "pull-requests.md",
    "leaderboard.md",
    "machines.md",
    "migrate.md",
    "own-domain.md",
    "export.md",
}


@pytest.fixture
def reader(run, taubench, monkeypatch):
    monkeypatch.setenv("TAU2_DATA_DIR", str(run.data))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for name in ("NO_PROXY", "no_proxy", "OPENAI_API_KEY"):  # which the tutorial's stand-in sets
        monkeypatch.setenv(name, os.environ.get(name, ""))
    return Reader(run, taubench)


def test_the_options_table_is_the_parsers(pytester):
    rows = re.findall(
        r"^\| `([\w-]+)`(?: \(`([\w.]+)`\))? \|",
        (DOCS / "reference/options.md").read_text("utf-8"),
        re.MULTILINE,
    )
    keys = {flag: key or flag.replace("-", "_") for flag, key in rows}
    assert keys == {each.flag: each.key for each in OPTIONS}
    offered = set(
        re.findall(
            r"^  --taubench-([\w-]+)", str(pytester.runpytest("--help").stdout), re.MULTILINE
        )
    )
    assert offered == {flag for flag, _ in rows}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_flags_and_links_exist(page):
    text = page.read_text("utf-8")
    assert set(re.findall(r"--taubench-([a-z-]+)", text)) <= {each.flag for each in OPTIONS}
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\]\(([^)#]*\.md)", (ROOT / "README.md").read_text("utf-8")))
    assert linked == {name_of(page) for page in PAGES} - {"README.md"}


def test_the_manual_stays_short():
    assert sum(len(page.read_text("utf-8").split()) for page in PAGES) <= 22_000


def test_the_pages_that_the_code_names_exist():
    files = [*ROOT.glob("pytest_taubench/**/*.py"), *ROOT.glob("tests/support/*.py")]
    named = re.findall(r"(?<!upstream's )docs/[\w/-]+\.md", "".join(map(Path.read_text, files)))
    assert named
    assert set(named) <= {name_of(page) for page in PAGES}


def test_the_simulator_has_one_name():
    files = [*PAGES, *ROOT.glob("pytest_taubench/**/*.py"), *ROOT.glob("conftest_examples/*/*.*")]
    others = re.compile(r"user\s+simulator|simulated\s+user|user\s+model", re.IGNORECASE)
    assert [name_of(path) for path in files if others.search(path.read_text("utf-8"))] == []


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "sh") and page.name not in TESTED_APART],
    ids=name_of,
)
def test_the_commands_run(reader, page):
    reader.follow(page)
    assert reader.output


def test_the_tutorial_needs_no_model_and_shows_what_it_prints(reader, server):
    reader.follow(TUTORIAL, checks_output=True)
    assert ("gate met: 12 of 12 passed" in reader.output, server.seen) == (True, [])
    reader.run("pytest --taubench-config=taubench.toml --taubench-user-model=gpt-5.2  # exits 4")
    assert "remove `import stand_in`" in reader.output


@needs("otel")
def test_a_run_becomes_training_data_and_traces(reader):
    reader.follow(DOCS / "how-to/export.md")
    lengths = [len(Path(f"{n}.jsonl").read_text().splitlines()) for n in ("train", "traces")]
    assert lengths == [2, 2]


def test_a_pull_request_that_changes_nothing_asks_nothing(reader, monkeypatch):
    monkeypatch.setenv("MODEL_VERSION", "1")  # since this server is not the vendor's
    reader.stand_ins["concurrency = 8"] = "limit = 4"
    reader.follow(DOCS / "how-to/pull-requests.md")
    assert read("taubench-runs/next/summary.json")["reuse"]["wholly"] == 4
    assert "(4 unchanged)" in reader.output


def test_comparing_models_ends_in_a_notebook(reader, capsys):
    page = DOCS / "how-to/compare.md"
    reader.follow(page)
    exec(*blocks(page, "python"), {})
    assert "{'step': '0'} 0." in capsys.readouterr().out


def test_the_example_domain_is_a_start(reader):
    reader.follow(DOCS / "how-to/own-domain.md")
    assert "12 of 12 passed" in reader.output


ON_POSTGRES = """
from pytest_taubench import Domain

class Gym:
    def __init__(self, db):
        self.db = db

    def book_class(self, member_id: str, name: str, day: str):
        insert = "INSERT INTO bookings (member_id, class, day) VALUES (%s, %s, %s) RETURNING *"
        return self.db.execute(insert, [member_id, name, day]).fetchone()

    def add_guest(self, booking_id: uuid.UUID, name: str):
        self.db.execute("INSERT INTO guests (booking_id, name) VALUES (%s, %s)", [booking_id, name])

    def dump(self):
        return {table: self.db.execute(f"SELECT * FROM {table}") for table in ("bookings", "guests")}

def pytest_taubench_domains():
    return [Domain("gym", policy="Be kind.", tasks="tasks.yaml", backend=open_gym)]

def pytest_taubench_agent(context):
    def agent(text):
        for _ in range(1 + (context.task.trial == 7)):
            booking = context.backend.book_class("m2", "yoga", "2027-01-05")
        return str(context.backend.add_guest(booking["id"], "Eva Lund"))
    return agent
"""


@needs("postgres")
def test_each_conversation_gets_a_database_of_its_own_on_postgres(
    run, server, pytester, monkeypatch
):
    import psycopg

    monkeypatch.setenv("TEST_DATABASE_URL", url := os.environ["TAUBENCH_TEST_POSTGRES"])
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute("DROP DATABASE IF EXISTS gym_template")
        admin.execute("CREATE DATABASE gym_template")
        with psycopg.connect(url, dbname="gym_template") as template:
            template.execute("""
                CREATE TABLE bookings (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), member_id text,
                    class text, day date, made timestamptz DEFAULT now());
                CREATE TABLE guests (id serial, booking_id uuid REFERENCES bookings, name text,
                    made timestamp(0) DEFAULT now())
            """)
        pytester.makeconftest(blocks(DOCS / "how-to/own-domain.md", "python")[-1] + ON_POSTGRES)
        [*_, guest, _] = yaml.safe_load((GYM / "tasks.yaml").read_text())
        Path("tasks.yaml").write_text(yaml.safe_dump([guest]))
        one_turn_customer(server)
        outcome = run("-n2", category="gym", trials=8, concurrency=4)
        assert outcome.counts() == (7, 1, 0), outcome.text
        assert outcome.records["gym-guest-trial7"]["explanation"]["difference_count"] == 1
        left = admin.execute("SELECT datname FROM pg_database WHERE datname LIKE 'gym%'").fetchall()
        assert left == [("gym_template",)]


def test_moving_from_tau2_replays_its_results(reader, run):
    played = run(model="oracle", limit=2)
    shutil.copy(played.folder / "tau2-results/retail.json", "results.json")
    reader.follow(DOCS / "how-to/migrate.md")
    assert "1 passed" in reader.output


def test_shards_merge_and_workers_are_reached_by_ssh(reader, pytester, monkeypatch):
    ssh = pytester.mkdir("bin") / "ssh"
    ssh.write_text('#!/bin/sh\necho "$2" >> hosts\nexec sh -c "$3"\n')  # after "-C HOST"
    ssh.chmod(0o755)
    monkeypatch.setenv("PATH", str(ssh.parent), prepend=os.pathsep)
    reader.stand_ins["/srv/venv/bin/python"] = sys.executable
    reader.stand_ins["/srv/project"] = str(pytester.mkdir("elsewhere"))
    reader.stand_ins["=airline"] = "=airline --taubench-limit=10"
    reader.follow(DOCS / "how-to/machines.md")
    assert read("whole.json")["taubench"]["gate"]["verdict"] == "met"
    assert Path("hosts").read_text().split() == ["worker-1", "worker-2"]
    assert "10 passed" in reader.output


@needs("reference")
def test_upstream_accepts_a_submission(reader, server):
    server.domain = "airline"
    reader.answers = "\n\nExample\n\nteam@example.org" + "\n" * 20
    reader.follow(DOCS / "how-to/leaderboard.md")
    assert "Submission metrics validation successful" in reader.output  # it exits 0 regardless
    [submission] = Path("submission").glob("*/submission.json")
    assert read(submission)["results"]["airline"]["pass_4"] == 100
    assert read("entry/summary.json")["leaderboard"]["comparable"]


def test_the_hosted_models_of_the_docs_and_examples_are_current():
    files = [*PAGES, *ROOT.glob("conftest_examples/*/*.*")]
    # That page says what other harnesses use.
    texts = [path.read_text("utf-8") for path in files if path.name != "migrate.md"]
    assert set(re.findall(r"gpt-[\d.]*\d[\w-]*", "\n".join(texts))) == {
        "gpt-5.2",
        "gpt-5.2-2025-12-11",
    }


@pytest.mark.parametrize("params", [{}, {"reasoning_effort": "low"}])
def test_the_examples_simulator_takes_our_requests_with_tools(run, server, params):
    server.domain = "telecom"
    server.intercept = lambda seen: as_gpt_5_2(server, seen)
    outcome = run(task="bf9cd8d0", user_model=run.model("gpt-5.2", params=params))
    assert (outcome.status, bool(outcome.record["notes"])) == (0, bool(params))
    assert server.asked("gpt-5.2")[0].body["tools"]


@pytest.mark.parametrize("page", ["reference/models.md", "reference/agents.md"])
def test_the_config_examples_are_valid(page):
    [text] = blocks(DOCS / page, "toml")
    assert resolve_settings(
        {"config": json.dumps(tomllib.loads(text))}, {}, ROOT
    ).endpoints.keys() >= {"agent", "user", "judge"}


def test_the_python_examples_run(run, pytester):
    check, function = blocks(DOCS / "reference/python.md", "python")
    [agent] = blocks(DOCS / "how-to/own-agent.md", "python")
    pytester.makeconftest(agent + check)
    pytester.makepyfile(test_own=function)
    outcome = run("test_own.py", task="0")
    assert (list(outcome.outcomes.values()), outcome.status) == (["passed"] * 2, 0)
    assert outcome.ours["agent"] == "own"


_, *RECIPES = blocks(DOCS / "how-to/providers.md", "toml")


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.split()[1])
def test_each_recipe_is_a_config_that_plays_a_task(server, data, tmp_path, recipe):
    (tmp_path / "recipe.toml").write_text(recipe, "utf-8")
    environ = {"MODEL_API_KEY": "made-up"}
    settings = located(resolve_settings({"config": "recipe.toml"}, environ, tmp_path), ["agent"])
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
        assert play_task(server, model=model).reward == 1
    finally:
        stand_in.stop()


def test_the_hook_of_the_providers_page_runs(run, server, pytester):
    [hook] = blocks(DOCS / "how-to/providers.md", "python")
    pytester.makeconftest(hook.replace("https://gateway.example.org", server.root))
    pytester.makefile(".txt", token="from-the-file-1")
    assert run(task="0").status == 0
    assert {seen.headers["authorization"] for seen in server.seen} == {"Bearer from-the-file-1"}
