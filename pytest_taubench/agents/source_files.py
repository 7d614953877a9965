"""The project's files that an own agent is made of, for telling whether it has changed.

They are found by reading the code, so a module that is imported only in play counts too.
"""

import ast
import contextlib
import functools
import hashlib
import importlib.metadata
import importlib.util
import inspect
import itertools
import json
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from pytest_taubench._util.documents import short_digest
from pytest_taubench._util.errors import is_library_file

_SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx", ".sh", ".rb")
_CODE = (".py", *_SCRIPTS)
_TEXTS = (".md", ".txt", ".prompt", ".j2", ".jinja", ".jinja2", ".json", ".yaml", ".yml", ".toml")
_PATH = re.compile(r"[\w./*-]{1,200}")
_READ_BY = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), "package.json"),
    "make": "Makefile",
    "just": "justfile",
}
_ANY = "?"  # in the place of a module's name
_NOT_THE_AGENT = ("tau2", "pytest_taubench")  # which may be installed from a folder too


def is_code(name: str) -> bool:
    """Tell code from a text that the code names, which it may also write, as it would a log."""
    return name.endswith(_CODE)


def file_name(path: Path) -> str:
    """Name a file in a way that is the same in any checkout of the project."""
    if is_library_file(str(path)):
        return re.split(r"-packages[/\\]", str(path))[-1]
    return Path(os.path.relpath(path)).as_posix()


def files_of_hooks(hooks: Iterable[Callable[..., Any]]) -> dict[str, str]:
    """Digest the files that the hooks use. Of a hook's own file, only what it uses counts."""
    files = _Files()
    for hook in map(inspect.unwrap, hooks):
        with contextlib.suppress(TypeError):  # it has no file
            files.add(Path(inspect.getfile(hook)), used_by=hook.__qualname__.partition(".")[0])
    return files.digests


def files_of_command(command: str) -> dict[str, str]:
    """Digest the files that a command line names, and those that they import or name."""
    line = re.sub(r">+\s*\S+", " ", os.path.expandvars(re.sub(r"\$\{?PWD\}?", ".", command)))
    words = [*shlex.split(line, comments=True), *_PATH.findall(line)]
    files, folders = _Files(), _folders(words, Path.cwd())
    for before, word in itertools.pairwise(["", *words]):
        for folder in folders:
            if before == "-m":
                files.add_module(f"{word}.__main__", folder)
            elif word in _READ_BY:
                files.add(folder / _READ_BY[word])
            elif before in ("node", "python", "python3") and os.path.isdir(folder / word):  # noqa: PTH112
                for name in ("package.json", "index.js", "__main__.py"):
                    files.add(folder / word / name)
            elif not os.path.isabs(word) or word.endswith((*_CODE, *_TEXTS)):  # noqa: PTH117
                files.add(folder / word)
    return files.digests


class _Files:
    def __init__(self) -> None:
        self.digests: dict[str, str] = {}

    def add(self, path: Path, used_by: str | None = None) -> None:
        try:
            if not path.is_file() or (name := file_name(path)) in self.digests:
                return
            content = path.read_bytes().replace(b"\r\n", b"\n")
        except (OSError, ValueError):
            return
        if path.is_symlink() and not path.suffix:
            return  # an environment's interpreter
        self.digests[name] = hashlib.sha256(content).hexdigest()[:16]
        if path.suffix == ".py":
            with contextlib.suppress(SyntaxError, ValueError):
                self._follow_python(path, ast.parse(content), used_by)
        elif path.suffix in _SCRIPTS or path.name in _READ_BY.values() or content.startswith(b"#!"):
            named = _PATH.findall(content.decode(errors="replace"))
            self._add_named(named, path.parent, (*_CODE, *_TEXTS))

    def add_module(self, name: str, folder: Path) -> None:
        """Add a module and the packages that hold it. The last part may be a name inside it."""
        parts = name.split(".")
        for root in (folder, *_roots_of(parts[0])):
            self._add_parts(root, parts)

    def _add_parts(self, root: Path, parts: list[str]) -> None:
        for depth in range(len(parts)):
            path = root.joinpath(*parts[: depth + 1])
            for module in sorted(path.parent.glob("*.py")) if path.name == _ANY else ():
                self.add(module)
            self.add(path / "__init__.py")
            self.add(path.parent / f"{path.name}.py")

    def _follow_python(self, path: Path, tree: ast.Module, used_by: str | None) -> None:
        if used_by:
            tree.body = _statements_used_by(used_by, tree.body) or tree.body
        code = ast.unparse(tree)  # without comments
        self.digests[file_name(path)] = short_digest(code)
        constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
        named = [each for each in constants if isinstance(each, str) and _PATH.fullmatch(each)]
        self._add_named(named, path.parent, (".py", *_TEXTS))
        # The code may put any folder that it names on sys.path.
        roots = _folders_named(named, path.parent) if "sys.path" in code else [path.parent]
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.level:
                for alias in node.names:
                    parts = [*filter(None, (node.module or "").split(".")), alias.name]
                    self._add_parts(path.absolute().parents[node.level - 1], parts)
            for module, root in itertools.product(_imported_by(node), roots):
                self.add_module(module, root)

    def _add_named(self, words: list[str], beside: Path, endings: tuple[str, ...]) -> None:
        words = list(dict.fromkeys(words))
        folders = _folders_named(words, beside)
        for word in words:
            if word.endswith(endings) and re.fullmatch(r"([\w-]+/)*\*\.\w+", word):
                inside = [each for each in folders if each not in (beside, Path.cwd())]
                for folder in folders if "/" in word else inside:
                    for path in sorted(folder.glob(word)):
                        self.add(path)
            elif word.endswith(endings):
                for folder in folders:
                    self.add(folder / word)
            if word.startswith(("./", "../")):  # JavaScript may leave the ending out
                for ending in _SCRIPTS:
                    self.add(beside / f"{word.removesuffix('.js')}{ending}")
                    self.add(beside / word / f"index{ending}")


def _folders(words: list[str], base: Path) -> list[Path]:
    """List the folders that may hold a named file, as after `cd agent` or `HERE / "prompts"`."""
    inside = (base / word for word in words if re.match(r"\w|\./\w", word))
    return [base, *filter(os.path.isdir, inside)]


def _folders_named(words: list[str], beside: Path) -> list[Path]:
    return list(dict.fromkeys([*_folders(words, beside), *_folders(words, Path.cwd())]))


def _imported_by(node: ast.AST) -> list[str]:
    """List a node's absolute imports. A name worked out in play may be any in its package."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom) and not node.level:
        return [f"{node.module}.{alias.name}" for alias in node.names]
    if not (isinstance(node, ast.Call) and node.args):
        return []
    if not ast.unparse(node.func).endswith(("import_module", "__import__")):
        return []
    written = re.match(r"f?'(\w[\w.]*)", ast.unparse(node.args[0]))
    return [re.sub(r"\.$", f".{_ANY}", written[1])] if written else []


def _roots_of(package: str) -> list[Path]:
    """Find the folders that hold a top-level module of the project's, without importing it."""
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return []
    if spec is None or package in _NOT_THE_AGENT:
        return []
    places = list(spec.submodule_search_locations or ())
    if not places and spec.has_location and spec.origin:
        places = [spec.origin]
    return [
        Path(place).parent
        for place in places
        if not is_library_file(place) or package in _installed_from_source()
    ]


@functools.cache
def _installed_from_source() -> set[str]:
    """Name the top-level modules that came from a folder or a repository, as by `pip install .`."""
    return {
        file.parts[0].removesuffix(".py")
        for distribution in importlib.metadata.distributions()
        if json.loads(distribution.read_text("direct_url.json") or "{}")
        for file in distribution.files or ()
    }


def _statements_used_by(name: str, body: list[ast.stmt]) -> list[ast.stmt]:
    """Pick the statements that `name` needs, so that a check or fixture beside it may change."""
    statements = list(_one_import_each(body))
    wanted, kept = {name, "*"}, set[ast.stmt]()
    while found := [s for s in statements if s not in kept and wanted & _names_changed_by(s)]:
        kept.update(found)
        wanted |= {each for statement in found for each in _names_in(statement)}
    return [statement for statement in statements if statement in kept]


def _one_import_each(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.Import):
            yield from (ast.Import([alias]) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                yield ast.ImportFrom(statement.module, [alias], statement.level)
        else:
            yield statement


def _names_changed_by(statement: ast.stmt) -> set[str]:
    """Find the names that a top-level statement may change, as `@agent.tool` changes `agent`."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        decorators = {name for each in statement.decorator_list for name in _names_in(each)}
        changed = {statement.name, *decorators} - {"pytest", "functools", "dataclass"}
        return changed | (
            _names_set_by(statement) if "fixture" in ast.unparse(statement) else set()
        )
    if isinstance(statement, ast.Assign):
        return {name for target in statement.targets for name in _names_in(target)}
    if isinstance(statement, ast.AnnAssign):
        return _names_in(statement.target)
    return _names_in(statement)


def _names_set_by(fixture: ast.AST) -> set[str]:
    """Find the globals and objects that a fixture sets, by which it may hand the hook an agent."""
    names = set()
    for node in ast.walk(fixture):
        if isinstance(node, ast.Global):
            names.update(node.names)
        elif isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
            names |= _names_in(node.value)
    return names


def _names_in(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
    return names
