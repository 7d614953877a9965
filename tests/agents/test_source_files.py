import runpy
from pathlib import Path

import pytest

from pytest_taubench.agents.source_files import files_of_command, files_of_hooks

CONFTEST = """
import json, checks
from pathlib import Path
from shop.agent import Agent

GREETING = "Hello"
agent = Agent(GREETING + (Path(__file__).parent / "prompts" / "system.md").read_text())
agent.limit = 3

@agent.tool
def lookup(): return 1

def pytest_taubench_agent(context):
    import importlib, lazy
    importlib.import_module("by_name")
    return agent

def pytest_taubench_check(result): assert checks.LIMIT > 30
"""
PROJECT = {
    "conftest.py": CONFTEST,
    "checks.py": "LIMIT = 31",
    "lazy.py": "",
    "by_name.py": "",
    "unused.py": "",
    "prompts/system.md": "Be kind.",
    "shop/__init__.py": "",
    "shop/__main__.py": "from . import agent",
    "shop/agent.py": "from .tools import x\nclass Agent(str): tool = staticmethod(id)",
    "shop/tools.py": "x = 1",
    "web/package.json": '{"scripts": {"start": "node main.mjs"}}',
    "web/main.mjs": 'import { a } from "./lib/tools";',
    "web/lib/tools.ts": "",
    "run.sh": "exec python lazy.py",
    "out.txt": "",
}
SHOP = {"shop/__init__.py", "shop/agent.py", "shop/tools.py"}


@pytest.fixture(autouse=True)
def _project(pytester):
    for name, text in PROJECT.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    pytester.syspathinsert()


def of_the_hook():
    return files_of_hooks([runpy.run_path("conftest.py")["pytest_taubench_agent"]])


def test_a_hook_is_made_of_what_it_imports_and_names():
    others = {"conftest.py", "lazy.py", "by_name.py", "prompts/system.md"}
    assert of_the_hook().keys() == SHOP | others


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ('"Hello"', '"Hi"', True),
        ("limit = 3", "limit = 4", True),
        ("return 1", "return 2", True),
        ("> 30", "> 20", False),
        ("import json, checks", "import checks  # tidied", False),
    ],
)
def test_only_what_the_hook_uses_counts_in_its_own_file(old, new, counts):
    before = of_the_hook()
    Path("conftest.py").write_text(CONFTEST.replace(old, new))
    assert (of_the_hook() != before) == counts


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("python -m shop --fast > out.txt", SHOP | {"shop/__main__.py"}),
        ("cd web && npm start", {"web/package.json", "web/main.mjs", "web/lib/tools.ts"}),
        ("sh run.sh --prompt=prompts/system.md", {"run.sh", "lazy.py", "prompts/system.md"}),
        ("node $PWD/web/main.mjs | tee -a none.out", {"web/main.mjs", "web/lib/tools.ts"}),
        ("node web", {"web/package.json", "web/main.mjs", "web/lib/tools.ts"}),
        ("/bin/true 'x' " + "y" * 5000, set()),
    ],
    ids=["module", "package", "script", "variable", "folder", "none"],
)
def test_a_command_is_made_of_what_it_names(line, files):
    assert files_of_command(line).keys() == files


@pytest.mark.parametrize(
    ("body", "file"),
    [
        ("sys.path.insert(0, 'shop'); import tools", "shop/tools.py"),
        ("importlib.import_module(f'shop.{NAME}')", "shop/__main__.py"),
        ("Path('prompts').glob('*.md')", "prompts/system.md"),
        (
            "return held['agent']\n@pytest.fixture\ndef build():\n import lazy; held['agent'] = 1",
            "lazy.py",
        ),
    ],
)
def test_what_a_hook_reaches_by_a_detour_counts_too(body, file):
    Path("conftest.py").write_text(f"import pytest\ndef pytest_taubench_agent(context): {body}")
    assert file in of_the_hook()
