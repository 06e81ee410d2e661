"""Extents as arithmetic on names, such as "rows, 2 * cols". The text is parsed and never run."""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from npu_ops.core.boxes import cdiv
from npu_ops.core.errors import CaseError

MAX_CHARACTERS = 200
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
}
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {"ceil_div": cdiv, "min": min, "max": max}


def split(text: str) -> tuple[str, ...]:
    """split("[rows, min(n, 8)]") is ("rows", "min(n, 8)")."""
    tree = _parsed(text)
    parts = tree.elts if isinstance(tree, ast.Tuple | ast.List) else [tree]
    return tuple(ast.unparse(part) for part in parts)


def names(formula: str) -> list[str]:
    nodes = ast.walk(_parsed(formula))
    return [each.id for each in nodes if isinstance(each, ast.Name) and each.id not in _FUNCTIONS]


def value(formula: str, extents: Mapping[str, int]) -> int:
    """Raises ZeroDivisionError."""

    def of(node: Any) -> int:
        match node:
            case ast.Constant(number) if type(number) is int:
                return number
            case ast.Name(name) if name in extents:
                return extents[name]
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](of(left), of(right))
            case ast.Call(ast.Name(name), [left, right], []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](of(left), of(right))
        raise _unreadable(formula)

    return of(_parsed(formula))


@lru_cache(maxsize=256)
def _parsed(text: str) -> ast.expr:
    if len(text) > MAX_CHARACTERS:
        raise CaseError(f"a rule is past the limit of {MAX_CHARACTERS} characters")
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise _unreadable(text) from None


def _unreadable(text: str) -> CaseError:
    return CaseError(
        f"cannot read {text!r:.60}; write names and whole numbers, as in rows, 2 * cols, with"
        " + - * / % and ceil_div, min or max of two"
    )
