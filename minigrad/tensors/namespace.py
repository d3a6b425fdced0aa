"""Tensor methods as free functions, and the few functions that are not methods."""

import builtins
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np

from minigrad.checks.errors import ShapeError
from minigrad.ops import shapes
from minigrad.tensors.arguments import axis_of
from minigrad.tensors.creation import as_tensor
from minigrad.tensors.dtypes import get_default_dtype
from minigrad.tensors.graph.boxes import one_box
from minigrad.tensors.graph.tape import current_tape, peek
from minigrad.tensors.methods import Operand, Tensor, wrap

__all__ = [
    "abs", "acos", "add", "addcdiv", "addcmul", "all", "allclose", "amax", "amin", "any", "argmax",
    "argmin", "argsort", "asin", "atan", "atan2", "bmm", "cat", "ceil", "chunk", "clamp", "clip",
    "clone", "cos", "cosh", "cumprod", "cumsum", "diag", "diff", "div", "dot", "eq", "equal", "exp",
    "expm1", "flatten", "flip", "floor", "gather", "ge", "gt", "histogram", "is_tensor", "isclose",
    "isfinite", "isinf", "isnan", "le", "lerp", "log", "log1p", "log2", "log10", "log_softmax",
    "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor", "logsumexp", "lt",
    "masked_fill", "matmul", "max", "maximum", "mean", "meshgrid", "min", "minimum", "mm", "mul",
    "multiply", "mv", "narrow", "ne", "neg", "nonzero", "norm", "numel", "outer", "permute", "pow",
    "prod", "quantile", "relu", "repeat_interleave", "reshape", "roll", "round", "rsqrt", "scatter",
    "sigmoid", "sign", "sin", "sinh", "softmax", "sort", "split", "sqrt", "square", "squeeze",
    "stack", "std", "sub", "sum", "swapaxes", "t", "tan", "tanh", "tensordot", "topk", "transpose",
    "tril", "triu", "unbind", "unique", "unsqueeze", "var", "where",
]  # fmt: skip

P = ParamSpec("P")
R = TypeVar("R")


def cat(tensors: Sequence[Operand], dim: int = 0) -> Tensor:
    """Join tensors end to end along a dimension that they already have."""
    if not len(tensors):
        raise ValueError("There must be at least one tensor to join.")
    # A bare tensor([]) joins with anything, so that a loop can start from one.
    parts = [part for part in tensors if getattr(part, "shape", None) != (0,)] or list(tensors)
    if not builtins.any(map(is_tensor, parts)):
        parts = [as_tensor(part) for part in parts]
    return as_tensor(shapes.join(parts, axis_of(dim, as_tensor(parts[0]).ndim)))


def stack(tensors: Sequence[Operand], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    parts = [part if isinstance(part, Tensor) else as_tensor(part) for part in tensors]
    if len(found := {part._array.shape for part in parts}) != 1:
        raise ShapeError(f"stack needs one or more tensors of one shape, but got {sorted(found)}.")
    axis = axis_of(dim, parts[0].ndim + 1)
    if not builtins.any(part._requires_grad for part in parts) and current_tape.get() is None:
        arrays = [part._array for part in parts]
        if len({array.dtype for array in arrays}) == 1:  # as for a batch of data, which is common
            return wrap(np.ascontiguousarray(shapes.stack.forward(*arrays, axis=axis)))
    return as_tensor(shapes.stacked(parts, axis))


def where(condition: Operand, input: Any = None, other: Any = None) -> Any:
    """Take each element from `input` where `condition` holds, and from `other` elsewhere.

    Given the condition alone, return the indices where it holds: a tensor for each dimension.
    """
    if input is None and other is None:
        return as_tensor(condition).nonzero(as_tuple=True)
    return Tensor.where(input, condition, other)


@one_box("tensordot")
def tensordot(a: Operand, b: Operand, dims: Any = 2) -> Tensor:
    """Multiply, and sum over a's last `dims` dimensions and b's first, or over two lists."""
    x = as_tensor(a)
    y = as_tensor(b)
    pair = (range(-dims, 0), range(dims)) if isinstance(dims, int | np.integer) else dims
    ours = [axis_of(dim, x.ndim) for dim in np.ravel(pair[0])]
    theirs = [axis_of(dim, y.ndim) for dim in np.ravel(pair[1])]
    summed = [x.shape[axis] for axis in ours]
    if summed != [y.shape[axis] for axis in theirs]:
        raise ShapeError(f"tensordot needs equal lengths along dims={dims}: {x.shape}, {y.shape}.")
    rows = x.permute([axis for axis in range(x.ndim) if axis not in ours] + ours)
    columns = y.permute(theirs + [axis for axis in range(y.ndim) if axis not in theirs])
    before = rows.shape[: x.ndim - len(ours)]
    after = columns.shape[len(theirs) :]
    rows = rows.reshape(math.prod(before), math.prod(summed))
    columns = columns.reshape(math.prod(summed), math.prod(after))
    return (rows @ columns).reshape(before + after)


def meshgrid(*tensors: Any, indexing: str = "ij") -> tuple[Tensor, ...]:
    """Spread vectors over the grid of all their combinations. "xy" swaps the first two axes."""
    if indexing not in ("ij", "xy"):
        raise ValueError(f"indexing must be 'ij' or 'xy', not {indexing!r}.")
    vectors = [
        as_tensor(x) for x in (tensors[0] if isinstance(tensors[0], list | tuple) else tensors)
    ]
    if builtins.any(vector.ndim > 1 for vector in vectors):
        raise ShapeError(f"meshgrid takes vectors, not shapes {[v.shape for v in vectors]}.")
    shape = [vector.numel() for vector in vectors]
    grids = (
        v.reshape(-1, *[1] * (len(shape) - 1 - i)).expand(shape) for i, v in enumerate(vectors)
    )
    return tuple(g.transpose(0, 1) if indexing == "xy" and g.ndim > 1 else g for g in grids)


class Histogram(NamedTuple):
    """What `histogram` returns."""

    hist: Tensor
    bin_edges: Tensor


def histogram(
    input: Tensor,
    bins: Any = 100,
    *,
    range: tuple[float, float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram:
    """Count the elements in equal bins, or between the given edges. Counts have no gradient."""
    x = as_tensor(input)
    weights = None if weight is None else weight.numpy()
    found = np.histogram(peek(x), peek(bins), range, density, weights)
    dtype = x.dtype if x.is_floating_point() else get_default_dtype()
    return Histogram(*[as_tensor(part, dtype) for part in found])


def is_tensor(obj: object) -> bool:
    """Tell whether an object is a Tensor."""
    return isinstance(obj, Tensor)


def _free(
    method: Callable[Concatenate[Tensor, P], R], convert: bool = True
) -> Callable[Concatenate[Operand, P], R]:
    """Let a method take a number or an array in the place of `self`.

    The first of two operands is not converted, so that the second can choose the dtype.
    """
    method = getattr(method, "__wrapped__", method)  # The function gets a `public` of its own.

    @functools.wraps(method)
    def function(input: Operand, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return method(as_tensor(input) if convert else input, *args, **kwargs)  # type: ignore[arg-type]

    return function


add = _free(Tensor.add, convert=False)
sub = _free(Tensor.sub, convert=False)
mul = _free(Tensor.mul, convert=False)
multiply = _free(Tensor.mul, convert=False)
div = _free(Tensor.div, convert=False)
pow = _free(Tensor.pow, convert=False)
matmul = _free(Tensor.matmul, convert=False)
maximum = _free(Tensor.maximum, convert=False)
minimum = _free(Tensor.minimum, convert=False)
atan2 = _free(Tensor.atan2, convert=False)
logaddexp = _free(Tensor.logaddexp, convert=False)
eq = _free(Tensor.eq, convert=False)
ne = _free(Tensor.ne, convert=False)
lt = _free(Tensor.lt, convert=False)
le = _free(Tensor.le, convert=False)
gt = _free(Tensor.gt, convert=False)
ge = _free(Tensor.ge, convert=False)

abs = _free(Tensor.abs)
neg = _free(Tensor.neg)
exp = _free(Tensor.exp)
expm1 = _free(Tensor.expm1)
log = _free(Tensor.log)
log10 = _free(Tensor.log10)
log1p = _free(Tensor.log1p)
sqrt = _free(Tensor.sqrt)
square = _free(Tensor.square)
sin = _free(Tensor.sin)
cos = _free(Tensor.cos)
tan = _free(Tensor.tan)
tanh = _free(Tensor.tanh)
sigmoid = _free(Tensor.sigmoid)
relu = _free(Tensor.relu)
sign = _free(Tensor.sign)
floor = _free(Tensor.floor)
round = _free(Tensor.round)
clamp = _free(Tensor.clamp)
clip = _free(Tensor.clip)
masked_fill = _free(Tensor.masked_fill)
softmax = _free(Tensor.softmax)
log_softmax = _free(Tensor.log_softmax)
isnan = _free(Tensor.isnan)
isinf = _free(Tensor.isinf)
isfinite = _free(Tensor.isfinite)
equal = _free(Tensor.equal)
allclose = _free(Tensor.allclose)
sum = _free(Tensor.sum)
mean = _free(Tensor.mean)
prod = _free(Tensor.prod)
cumsum = _free(Tensor.cumsum)
var = _free(Tensor.var)
std = _free(Tensor.std)
norm = _free(Tensor.norm)
logsumexp = _free(Tensor.logsumexp)
addcmul = _free(Tensor.addcmul)
addcdiv = _free(Tensor.addcdiv)
lerp = _free(Tensor.lerp)
amax = _free(Tensor.amax)
amin = _free(Tensor.amin)
argmax = _free(Tensor.argmax)
argmin = _free(Tensor.argmin)
max = _free(Tensor.max)
min = _free(Tensor.min)
topk = _free(Tensor.topk)
any = _free(Tensor.any)
all = _free(Tensor.all)
mm = _free(Tensor.mm)
dot = _free(Tensor.dot)
reshape = _free(Tensor.reshape)
flatten = _free(Tensor.flatten)
squeeze = _free(Tensor.squeeze)
unsqueeze = _free(Tensor.unsqueeze)
permute = _free(Tensor.permute)
transpose = _free(Tensor.transpose)
t = _free(Tensor.t)
split = _free(Tensor.split)
chunk = _free(Tensor.chunk)
gather = _free(Tensor.gather)
clone = _free(Tensor.clone)
numel = _free(Tensor.numel)
acos = _free(Tensor.acos)
argsort = _free(Tensor.argsort)
asin = _free(Tensor.asin)
atan = _free(Tensor.atan)
bmm = _free(Tensor.bmm)
ceil = _free(Tensor.ceil)
diag = _free(Tensor.diag)
diff = _free(Tensor.diff)
flip = _free(Tensor.flip)
isclose = _free(Tensor.isclose)
log2 = _free(Tensor.log2)
logical_and = _free(Tensor.logical_and)
logical_not = _free(Tensor.logical_not)
logical_or = _free(Tensor.logical_or)
logical_xor = _free(Tensor.logical_xor)
mv = _free(Tensor.mv)
nonzero = _free(Tensor.nonzero)
outer = _free(Tensor.outer)
roll = _free(Tensor.roll)
rsqrt = _free(Tensor.rsqrt)
scatter = _free(Tensor.scatter)
sort = _free(Tensor.sort)
tril = _free(Tensor.tril)
triu = _free(Tensor.triu)
unbind = _free(Tensor.unbind)
unique = _free(Tensor.unique)
quantile = _free(Tensor.quantile)
cosh = _free(Tensor.cosh)
cumprod = _free(Tensor.cumprod)
narrow = _free(Tensor.narrow)
repeat_interleave = _free(Tensor.repeat_interleave)
sinh = _free(Tensor.sinh)
swapaxes = _free(Tensor.swapaxes)
