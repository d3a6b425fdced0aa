"""Making every small slip in our own solution, to find one that gives the student's numbers.

This needs no list of mistakes: it leaves out a term or a call, or swaps one name, number or
operator for another.
"""

import ast
import copy
from collections.abc import Iterator
from typing import Any

from minigrad.course.checking.loading import OUR_FILE, Code
from minigrad.course.content.steps import HOMES, definitions, solution_source

_OPERATORS: dict[Any, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.MatMult: "@", ast.Pow: "**",
}  # fmt: skip
_COMPARISONS: dict[Any, str] = {ast.Gt: ">", ast.GtE: ">=", ast.Lt: "<", ast.Eq: "=="}
_LOOKALIKES = [
    ("sum", "mean", "max", "min"), ("argmax", "argmin"), ("ones", "zeros"), ("exp", "log", "sqrt"),
    ("lr", "eps", "momentum", "beta1", "beta2"), ("add", "multiply", "matmul"), ("relu", "tanh"),
]  # fmt: skip


def slipped_solutions(name: str) -> Iterator[tuple[str, Code]]:
    """Yield our solution with one slip in the definition of `name`, and words for that slip."""
    tree = ast.parse(definitions(solution_source(HOMES[name]))[name])
    nodes = list(ast.walk(tree))
    variables = [node.arg for node in nodes if isinstance(node, ast.arg) and node.arg != "self"]
    variables += [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    keys = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    variables, keys = list(dict.fromkeys(variables)), list(dict.fromkeys(keys))
    for parent in nodes:
        for field, value in ast.iter_fields(parent):
            children = value if isinstance(value, list) else [value]
            for i, child in enumerate(children):
                for words, other in _slips(child, variables, keys):
                    # Alone, a number or a key says nothing, so quote what stands around it.
                    is_bare = isinstance(child, ast.Constant) and isinstance(parent, ast.expr)
                    before = ast.unparse(parent) if is_bare else ""
                    changed = [*children[:i], other, *children[i + 1 :]]
                    setattr(parent, field, changed if isinstance(value, list) else other)
                    if is_bare:
                        words = f"`{ast.unparse(parent)}` stands in the place of `{before}`"
                    ast.fix_missing_locations(other)
                    code = _with_definition(tree, HOMES[name])
                    setattr(parent, field, value)
                    if code:
                        yield words, code


def _with_definition(tree: ast.Module, file: str) -> Code | None:
    code = Code()
    try:
        exec(compile(tree, OUR_FILE, "exec"), vars(code.module(file)))
    except Exception:  # nobody could make this slip and still get numbers
        return None
    return code


def _slips(node: Any, variables: list[str], keys: list[str]) -> Iterator[tuple[str, ast.AST]]:
    def swap(new: object, old: object, **fields: Any) -> tuple[str, ast.AST]:
        vars(other := copy.copy(node)).update(fields)
        return f"`{new}` stands in the place of `{old}`", other

    match node:
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            sign = _OPERATORS[type(op)]
            yield f"`{sign} {ast.unparse(right)}` is left out", left
            yield f"`{ast.unparse(left)} {sign}` is left out", right
            yield f"the two sides of a `{sign}` change places", ast.BinOp(right, op, left)
            yield from (swap(x, sign, op=new()) for new, x in _OPERATORS.items() if x != sign)
        case ast.Compare(ops=[op]) if type(op) in _COMPARISONS:
            sign = _COMPARISONS[type(op)]
            yield from (swap(x, sign, ops=[new()]) for new, x in _COMPARISONS.items() if x != sign)
        case ast.UnaryOp(ast.USub(), operand):
            yield "a minus sign is left out", operand
        case ast.Call(function, [first, *_]):
            yield f"the call of `{ast.unparse(function)}` is left out", first
            for name in variables if len(text := ast.unparse(node)) < 20 else ():
                yield f"`{name}` stands in the place of `{text}`", ast.Name(name, ast.Load())
        case ast.Constant(str(old)):
            yield from (swap(repr(new), repr(old), value=new) for new in keys if new != old)
        case ast.keyword(
            str(name), ast.Constant(int(old)) | ast.UnaryOp(_, ast.Constant(int(old)))
        ):
            values, old_text = [False] if old is True else [0, 1, -1, None], ast.unparse(node)
            yield from (swap(f"{name}={x}", old_text, value=ast.Constant(x)) for x in values)
        case ast.Constant(int(old) | float(old)) if not isinstance(old, bool):
            yield from (swap(new, old, value=new) for new in (old - 1, old + 1, 2 * old))
        case ast.Attribute(owner, "T" | "mT"):
            yield "a transpose is left out", owner
        case ast.Attribute(_, old, ast.Load()):
            yield from (swap(new, old, attr=new) for new in _like(old))
        case ast.Name(old, ast.Load()):
            others = [x for x in variables if x != old] if old in variables else _like(old)
            yield from (swap(new, old, id=new) for new in others)


def _like(word: str) -> list[str]:
    return [other for group in _LOOKALIKES if word in group for other in group if other != word]
