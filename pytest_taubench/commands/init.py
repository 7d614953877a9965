"""`taubench init`: a small project that works, to be made the user's own."""

import argparse
import importlib.resources
import json
import os
import shlex
from pathlib import Path

from pytest_taubench._util.errors import Refusal
from pytest_taubench._util.text import printable
from pytest_taubench.backends.tasks.schema import tasks_schema
from pytest_taubench.store.errors import writing
from pytest_taubench.store.layout import RUNS

_WORKFLOW = Path(".github/workflows/taubench.yml")
_IMPORT_OF_THE_STAND_IN = (
    "import stand_in  # noqa: F401 (for the tutorial: remove it once you name real models)\n"
)
_NEXT = """
It is green with no key, since {why}:

  {cd}pytest --taubench-config=taubench.toml

To make it yours, edit these in turn. `taubench lint` checks the first three.

  1. conftest.py    open your own tools and data, in the place of shop.py
  2. policy.md      the rules that your agent is given
  3. tasks.yaml     what customers want, and the calls that solve it
  4. agent.py       your agent; or remove its hook from conftest.py, to test a bare model
  5. taubench.toml  name your models, in the place of {model}
  6. {workflow}  its first lines say what CI needs, and how to record a baseline"""


def run(options: argparse.Namespace) -> int:
    folder: Path = options.folder
    texts, model, why = _texts("starter"), "oracle", "a script plays each task's own solution"
    if options.tutorial:
        texts |= _texts("tutorial")
        first_import = "from agent import"
        texts["conftest.py"] = texts["conftest.py"].replace(
            first_import, _IMPORT_OF_THE_STAND_IN + first_import
        )
        model, why = "stand-in", "a few rules in stand_in.py take the models' place"
    inside = Path(os.path.relpath(folder))
    is_inside = ".." not in inside.parts  # a workflow counts only at the top of a repository
    workflow = _WORKFLOW if is_inside else folder / _WORKFLOW
    directory = json.dumps(inside.as_posix() if is_inside else ".")
    steps = texts.pop("workflow.yml").replace("DIRECTORY", directory)
    texts["tasks.schema.json"] = json.dumps(tasks_schema(), indent=2) + "\n"
    texts[f"{RUNS}/.gitignore"] = "# Commit a baseline, and no run folder.\n*\n!.gitignore\n"
    files = {folder / name: texts[name] for name in sorted(texts)} | {workflow: steps}
    if existing := [str(path) for path in files if os.path.lexists(path)]:
        raise Refusal(
            f"nothing was written, since init overwrites nothing, and these exist: "
            f"{', '.join(existing)}. Move them, or give a new folder, as in `taubench init evals`."
        )
    for path, text in files.items():
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        print(printable(f"wrote {path}"))
    cd = "" if inside == Path() else f"cd {shlex.quote(str(folder))}\n  "
    print(printable(_NEXT.format(cd=cd, workflow=workflow, model=model, why=why)))
    return 0


def _texts(folder: str) -> dict[str, str]:
    files = (importlib.resources.files(__package__) / folder).iterdir()
    return {each.name.removesuffix(".txt"): each.read_text("utf-8") for each in files}
