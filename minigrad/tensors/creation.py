"""Functions that make new tensors.

All take the keywords in `TensorOptions`, and the random ones take `generator=` too.
"""

import json
from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

from minigrad.checks import place
from minigrad.checks.calls import public
from minigrad.checks.errors import refuse_result_tuple
from minigrad.core.engine import Array
from minigrad.tensors import dtypes, random
from minigrad.tensors.arguments import Size, data_or_sizes, shape_of
from minigrad.tensors.graph import grad_mode
from minigrad.tensors.graph.tape import peek
from minigrad.tensors.methods import Tensor, copy_as, wrap
from minigrad.tensors.random import Generator
from minigrad.tensors.tensor import StandIn

__all__ = [
    "FloatTensor", "LongTensor", "arange", "as_tensor", "empty", "empty_like", "eye",
    "from_numpy", "full", "full_like", "get_rng_state", "linspace", "multinomial", "normal",
    "ones", "ones_like", "rand", "rand_like", "randint", "randn", "randn_like", "randperm",
    "set_rng_state", "tensor", "zeros", "zeros_like",
]  # fmt: skip


class TensorOptions(TypedDict, total=False):
    dtype: Any
    device: Any
    requires_grad: bool
    name: str | None


def tensor(
    data: Any,
    dtype: Any = None,
    *,
    device: Any = None,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """Copy a number, nested lists, an array or a pandas object into a new tensor.

    Python floats become float32 and integers int64; an array keeps its dtype.

    >>> minigrad.tensor([1.0, 2.0], requires_grad=True, name="w")
    tensor([1., 2.], name='w', requires_grad=True)
    """
    dtypes.device(device)
    if isinstance(data, Tensor) and data.requires_grad and grad_mode.grad_enabled.get():
        place.warn("tensor(t) leaves t's graph behind. Write t.clone() or t.detach().clone().")
    result = _copy_of(data, dtype)
    result.requires_grad = requires_grad or result.requires_grad
    result.name = name
    return result


def _copy_of(data: Any, dtype: Any) -> Tensor:
    """Under `grad`, a copy of f's argument keeps its graph."""
    if isinstance(data, StandIn):
        return copy_as(data, dtypes.checked(dtype or data._tensor._array.dtype))
    return wrap(dtypes.to_array(data, dtype))


def from_numpy(ndarray: Array) -> Tensor:
    """Copy an array into a new tensor of the same dtype."""
    return tensor(ndarray)


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """Return a tensor as it is (converted, if `dtype` differs), and copy anything else."""
    if isinstance(data, Tensor):
        return data if dtype is device is None else data.to(dtype=dtype, device=device)
    if isinstance(data, tuple):
        refuse_result_tuple(data)
    return tensor(data, dtype, device=device)


class _TypedConstructor:
    """Copy data into a new float32 or int64 tensor. It also stands for that dtype in `type()`."""

    def __init__(self, dtype: dtypes.DType) -> None:
        self.dtype = dtype

    def __call__(self, *data: Any) -> Tensor:
        return copy_as(data_or_sizes(data), self.dtype)


FloatTensor = _TypedConstructor(dtypes.float32)
LongTensor = _TypedConstructor(dtypes.int64)


_checked_tensor = public(tensor, "A tensor's constructor")


def _new(values: Any, usual_dtype: Any, options: TensorOptions) -> Tensor:
    if options.get("dtype") is None:
        options["dtype"] = usual_dtype or dtypes.get_default_dtype()
    return _checked_tensor(values, **options)


def full(size: Size, fill_value: float, **options: Unpack[TensorOptions]) -> Tensor:
    """Make a tensor filled with one value."""
    return _new(np.full(shape_of([size]), peek(fill_value)), tensor(fill_value).dtype, options)


def zeros(*size: Size, **options: Unpack[TensorOptions]) -> Tensor:
    """Make a tensor of zeros."""
    return _new(np.broadcast_to(False, shape_of(size)), None, options)


def ones(*size: Size, **options: Unpack[TensorOptions]) -> Tensor:
    """Make a tensor of ones."""
    return _new(np.broadcast_to(True, shape_of(size)), None, options)


def empty(*size: Size, **options: Unpack[TensorOptions]) -> Tensor:
    """Make a tensor to be filled in later. It starts as zeros."""
    return zeros(*size, **options)


def eye(n: int, m: int | None = None, **options: Unpack[TensorOptions]) -> Tensor:
    """Make an identity matrix."""
    return _new(np.eye(n, m, dtype=bool), None, options)


def arange(
    start: float = 0, end: float | None = None, step: float = 1, **options: Unpack[TensorOptions]
) -> Tensor:
    """Count from `start` up to, but not including, `end`. With one argument, start at 0."""
    if step == 0:
        raise ValueError("arange needs a step other than 0.")
    bounds = (0, start, step) if end is None else (start, end, step)
    values = np.arange(*[np.asarray(bound).item() for bound in bounds])
    return _new(values, None if values.dtype.kind == "f" else dtypes.int64, options)


def linspace(start: float, end: float, steps: int, **options: Unpack[TensorOptions]) -> Tensor:
    """Make `steps` evenly spaced values from `start` to `end`, both included."""
    return _new(np.linspace(float(start), float(end), steps), None, options)


def rand(
    *size: Size, generator: Generator | None = None, **options: Unpack[TensorOptions]
) -> Tensor:
    """Draw random numbers evenly from [0, 1)."""
    # Drawn in the final dtype, because rounding to float32 afterwards could give exactly 1.
    dtype = dtypes.checked(options.get("dtype") or dtypes.get_default_dtype())
    return _new(random.draw(generator, "random", shape_of(size), dtype), dtype, options)


def randn(
    *size: Size, generator: Generator | None = None, **options: Unpack[TensorOptions]
) -> Tensor:
    """Draw random numbers from the standard normal distribution."""
    return _new(random.draw(generator, "standard_normal", shape_of(size)), None, options)


def normal(
    mean: Any,
    std: Any = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[TensorOptions],
) -> Tensor:
    """Draw normal random numbers. `mean` and `std` may be tensors that require no grad."""
    floats = (x.dtype for x in (mean, std) if isinstance(x, Tensor) and x.is_floating_point())
    dtype = next(floats, None)
    if grad_mode.grad_enabled.get() and any(getattr(x, "requires_grad", 0) for x in (mean, std)):
        raise RuntimeError(
            "normal() passes no gradient back to mean or std. To keep it, write "
            "mean + std * randn(...). If you want none, detach() them."
        )
    return _new(random.draw(generator, "normal", mean, std, size), dtype, options)


def randint(
    low: int = 0,
    high: Size | None = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[TensorOptions],
) -> Tensor:
    """Draw integers from `low` up to, but not including, `high`. `low` may be left out."""
    if size is None:
        if not isinstance(high, Sequence):
            raise TypeError("randint needs a size, as in randint(0, 10, (3,)).")
        high, size = None, high
    return _new(random.draw(generator, "integers", low, high, size), dtypes.int64, options)


def randperm(
    n: int, *, generator: Generator | None = None, **options: Unpack[TensorOptions]
) -> Tensor:
    """Shuffle the integers from 0 to n - 1."""
    return _new(random.draw(generator, "permutation", n), dtypes.int64, options)


def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Draw indices in proportion to the weights in a vector, or in each row of a matrix."""
    weights = dtypes.to_array(input, dtypes.float64)
    if weights.ndim not in (1, 2):
        raise ValueError(f"multinomial takes a vector or a matrix, not shape {weights.shape}.")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any(axis=-1).all()):
        raise ValueError(
            "Weights must be finite, at least 0 and not all 0. Apply softmax if they are logits."
        )
    choose = random.source(generator).choice
    rows = [choose(len(w), num_samples, replacement, w / w.sum()) for w in np.atleast_2d(weights)]
    return tensor(np.reshape(rows, (*weights.shape[:-1], num_samples)), dtypes.int64)


def _like(model: Tensor, options: TensorOptions) -> TensorOptions:
    options["dtype"] = options.get("dtype") or model.dtype
    return options


def zeros_like(input: Tensor, **options: Unpack[TensorOptions]) -> Tensor:
    """Make zeros with another tensor's shape and dtype."""
    return zeros(input.shape, **_like(input, options))


def empty_like(input: Tensor, **options: Unpack[TensorOptions]) -> Tensor:
    """Call `empty` with another tensor's shape and dtype."""
    return empty(input.shape, **_like(input, options))


def ones_like(input: Tensor, **options: Unpack[TensorOptions]) -> Tensor:
    """Make ones with another tensor's shape and dtype."""
    return ones(input.shape, **_like(input, options))


def full_like(input: Tensor, fill_value: float, **options: Unpack[TensorOptions]) -> Tensor:
    """Call `full` with another tensor's shape and dtype."""
    return full(input.shape, fill_value, **_like(input, options))


def rand_like(input: Tensor, **options: Unpack[TensorOptions]) -> Tensor:
    """Call `rand` with another tensor's shape and dtype."""
    return rand(input.shape, **_like(input, options))


def randn_like(input: Tensor, **options: Unpack[TensorOptions]) -> Tensor:
    """Call `randn` with another tensor's shape and dtype."""
    return randn(input.shape, **_like(input, options))


def get_rng_state() -> Tensor:
    """Return the state of the default generator, to be saved in a checkpoint."""
    state = json.dumps(random.source().bit_generator.state).encode()
    return tensor(np.frombuffer(state, np.uint8))


def set_rng_state(new_state: Tensor) -> None:
    """Put the default generator back to a state from `get_rng_state`."""
    random.source().bit_generator.state = json.loads(new_state.numpy().tobytes())
