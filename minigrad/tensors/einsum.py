"""`einsum`: reading its equation, and bringing it down to products of two operands.

The op itself takes only indices that appear in two of its three places. Its rule is then just
another einsum, with the result and one operand changing places.
"""

import re
import string
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.checks.errors import ShapeError
from minigrad.ops import linalg
from minigrad.tensors.creation import as_tensor
from minigrad.tensors.graph.boxes import one_box
from minigrad.tensors.methods import Tensor, apply

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"


@one_box("einsum")
def einsum(equation: str, *operands: Any) -> Tensor:
    """Multiply elements and sum over indices, as the equation says.

    >>> minigrad.einsum("ij,j->i", minigrad.ones(2, 3), minigrad.arange(3.0))
    tensor([3., 3.])
    """
    listed = (
        operands[0] if len(operands) == 1 and isinstance(operands[0], list | tuple) else operands
    )
    tensors = [as_tensor(operand) for operand in listed]
    try:
        terms, wanted = _parse(equation, [t.ndim for t in tensors])
        sizes = _sizes(terms, tensors)
    except ValueError as error:
        shapes = " and ".join(str(t.shape) for t in tensors)
        raise ShapeError(f"einsum cannot apply {equation!r} to shape {shapes}: {error}") from None

    # The order of the products decides the cost, so let NumPy choose it.
    stand_ins = [np.broadcast_to(0.0, [sizes[letter] or 1 for letter in term]) for term in terms]
    spec = f"{','.join(terms)}->{wanted}"
    waiting = list(zip(tensors, terms))
    path = [range(len(terms))]
    if len(terms) > 2:
        path = np.einsum_path(spec, *stand_ins, optimize=("greedy", sys.maxsize))[0][1:]
    for chosen in path:
        group = [waiting[i] for i in chosen]
        waiting = [pair for i, pair in enumerate(waiting) if i not in chosen]
        waiting.append(_product(group, wanted + "".join(term for _, term in waiting), sizes))
    ((result, held),) = waiting
    return (
        result if held == wanted and len(terms) > 1 else result.permute([*map(held.index, wanted)])
    )


def _product(
    group: list[tuple[Tensor, str]], wanted: str, sizes: dict[str, int]
) -> tuple[Tensor, str]:
    """Multiply some operands, and sum over the letters that are not wanted afterwards."""
    terms = [term for _, term in group]
    result, held = _tidied(*group[0], wanted + "".join(terms[1:]), sizes)
    for i in range(1, len(terms)):
        later = wanted + "".join(terms[i + 1 :])
        other, term = _tidied(*group[i], held + later, sizes)
        kept = "".join(letter for letter in dict.fromkeys(later) if letter in held + term)
        result = apply(linalg.einsum, result, other, spec=f"{held},{term}->{kept}")
        held = kept
    return result, held


def _parse(equation: str, ndims: list[int]) -> tuple[list[str], str]:
    """Return each operand's letters and the result's, with letters in the place of "..."."""
    text = "".join(equation.split()) if isinstance(equation, str) else "?"
    if not re.fullmatch(rf"{_TERM}(,{_TERM})*(->{_TERM})?", text):
        raise ValueError("write one letter for each dimension, as in 'ij,jk->ik'.")
    left, arrow, wanted = text.partition("->")
    terms = left.split(",")
    if len(terms) != len(ndims):
        raise ValueError(f"it has {len(terms)} terms. Write one for each operand.")
    spare = "".join(c for c in string.ascii_letters if c not in text)
    widest = 0
    for i, (term, ndim) in enumerate(zip(terms, ndims)):
        extra = ndim - len(term.replace("...", ""))
        if extra < 0 or (extra and "..." not in term):
            raise ValueError(f"'{term}' does not fit {ndim} dimensions. Give each one letter.")
        terms[i] = term.replace("...", spare[:extra][::-1])
        widest = max(widest, extra)
    if not arrow:
        once = (c for c, count in Counter(left).items() if count == 1 and c.isalpha())
        wanted = "..." + "".join(sorted(once))
    wanted = wanted.replace("...", spare[:widest][::-1])
    if len(set(wanted)) < len(wanted) or not set(wanted) <= set("".join(terms)):
        raise ValueError("after '->', use each letter at most once, and only those from before it.")
    return terms, wanted


def _sizes(terms: list[str], tensors: Sequence[Tensor]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for term, tensor in zip(terms, tensors):
        for letter, size in zip(term, tensor.shape):
            known = sizes.get(letter, 1)
            if size != tensor.shape[term.index(letter)] or (
                1 not in (size, known) and size != known
            ):
                raise ValueError(f"'{letter}' stands for both {known} and {size}. Make them equal.")
            sizes[letter] = size if known == 1 else known
    return sizes


def _tidied(x: Tensor, term: str, elsewhere: str, sizes: dict[str, int]) -> tuple[Tensor, str]:
    """Stretch lengths of 1, take the diagonals, and sum over letters that are used nowhere else."""
    if x.shape != (shape := tuple(sizes[letter] for letter in term)):
        x = x.expand(shape)
    letters = "".join(dict.fromkeys(term))
    if letters != term:
        grids = np.indices([sizes[letter] for letter in letters], sparse=True)
        x = x[tuple(grids[letters.index(letter)] for letter in term)]
    if private := [i for i, letter in enumerate(letters) if letter not in elsewhere]:
        x = x.sum(private)
    return x, "".join(letter for letter in letters if letter in elsewhere)
