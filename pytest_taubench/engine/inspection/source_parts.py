"""Picking out a part of a module's source, and naming it by what it does.

Comments, docstrings, layout and Python's version do not change its digest.
"""

import ast
import hashlib
from collections.abc import Callable, Iterator

Selector = Callable[[ast.Module], list[ast.AST]]

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def code_digest(nodes: list[ast.AST]) -> str:
    return hashlib.sha256(repr(_essence(nodes)).encode()).hexdigest()[:8]


def named(*names: str) -> Selector:
    """Select these functions, classes and methods. That one of them is absent counts too."""

    def select(module: ast.Module) -> list[ast.AST]:
        return [node for name, node in _definitions(module) if name in names]

    return select


def users_of(identifier: str) -> Selector:
    """Select each function and method that mentions this name."""

    def select(module: ast.Module) -> list[ast.AST]:
        functions = [node for _, node in _definitions(module) if isinstance(node, _FUNCTIONS)]
        return [node for node in functions if _mentions(node, {identifier})]

    return select


def import_time_uses_of(*packages: str) -> Selector:
    """Select the imports of these packages, and what uses them while the module is imported."""

    def select(module: ast.Module) -> list[ast.AST]:
        parts = list(_run_on_import(module.body))
        imports: list[ast.AST] = []
        bound = set()
        for node in (node for part in parts for node in ast.walk(part)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    source = getattr(node, "module", None) or alias.name
                    if source.partition(".")[0] in packages:
                        imports.append(node)
                        bound.add(alias.asname or alias.name.partition(".")[0])
        return imports + [part for part in parts if _mentions(part, bound)]

    return select


def side_effects(module: ast.Module) -> list[ast.AST]:
    """Select whatever importing a module does, apart from defining functions and constants."""
    return [
        statement
        for statement in module.body
        if not isinstance(statement, _FUNCTIONS) and not _is_constant(statement)
    ]


def _definitions(module: ast.Module) -> Iterator[tuple[str, ast.AST]]:
    for node in module.body:
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            yield node.name, node
        if isinstance(node, ast.ClassDef):
            for member in node.body:
                if isinstance(member, _FUNCTIONS):
                    yield f"{node.name}.{member.name}", member


def _run_on_import(statements: list[ast.stmt]) -> Iterator[ast.AST]:
    for statement in statements:
        if isinstance(statement, ast.ClassDef):
            yield from (*statement.decorator_list, *statement.bases)
            yield from _run_on_import(statement.body)
        elif isinstance(statement, _FUNCTIONS):
            yield from (*statement.decorator_list, statement.args)
            if statement.returns:
                yield statement.returns
        else:
            yield statement


def _mentions(tree: ast.AST, identifiers: set[str]) -> bool:
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in identifiers:
            return True
        if isinstance(node, ast.Attribute) and node.attr in identifiers:
            return True
    return False


def _is_constant(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.Assign | ast.Expr):
        return False
    try:
        ast.literal_eval(statement.value)
    except ValueError:
        return False
    return True


def _essence(value: object) -> object:
    """Reduce a tree to plain values. `ast.dump` would differ from one Python to the next."""
    if isinstance(value, list):
        return [_essence(item) for item in value if not _is_docstring(item)]
    if isinstance(value, ast.JoinedStr):  # each Python cuts the text between the values otherwise
        text = "".join(
            str(part.value) if isinstance(part, ast.Constant) else "{}" for part in value.values
        )
        return text, [_essence(part) for part in value.values if not isinstance(part, ast.Constant)]
    if not isinstance(value, ast.AST):
        return value
    fields = [(name, _essence(item)) for name, item in ast.iter_fields(value)]
    return type(value).__name__, [(name, item) for name, item in fields if item not in (None, [])]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
