"""A bounded `eval` for tau2's `calculate` tool, which `9**9**9**9` would hang."""

import ast
import sys
from typing import Any

_MAX_BITS = 1_000_000


def install() -> None:
    for name, module in sys.modules.copy().items():
        has_tools = name.startswith("tau2.domains.") and name.endswith(".tools")
        if has_tools or name == "tau2.environment.toolkit":
            vars(module)["eval"] = bounded_eval


class _CheckedPowers(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Pow):
            return node
        return ast.Call(ast.Name("_power", ast.Load()), [node.left, node.right], [])


def bounded_eval(expression: str, *scopes: Any) -> Any:
    room = _MAX_BITS

    def power(base: Any, exponent: Any) -> Any:
        nonlocal room
        if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1:
            room -= base.bit_length() * max(exponent, 0)
            if room < 0:
                raise OverflowError("int too large to convert to float")  # as tau2 would, in time
        return base**exponent

    if "**" not in expression:
        return eval(expression, *scopes)
    tree = _CheckedPowers().visit(ast.parse(expression.strip(), "<string>", "eval"))
    code = compile(ast.fix_missing_locations(tree), "<string>", "eval")
    return eval(code, {**(scopes[0] if scopes else {}), "_power": power}, *scopes[1:])
