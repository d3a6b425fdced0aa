"""What `grad` gives f in the place of an array or a number: it acts as one, and has a gradient.

Its methods and operators are NumPy's own, and following.py does the rest. A name that only a Tensor
has, such as `relu`, is passed on to the Tensor inside.
"""

import math
import numbers
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from minigrad.checks import cuts
from minigrad.core.engine import Array, Op
from minigrad.ops import shapes
from minigrad.tensors.arrays import dispatch, following, shortcuts
from minigrad.tensors.arrays.following import call, has_gradient, run_op, stand_in_for, value_of
from minigrad.tensors.tensor import StandIn, Tracked, apply, tensor_of, wrap
from minigrad.trees import leaves, map_leaves

_OPERAND_TYPES = (StandIn, int, float, np.ndarray, np.generic, list, tuple, range, complex)

# These attributes describe the elements, and do not give them away.
_DESCRIPTIONS = {"device", "dtype", "flags", "itemsize", "nbytes", "strides"}
# Each of these methods takes the same arguments as NumPy's function of the same name.
_LIKE_FUNCTIONS = """all any argmax argmin argpartition argsort choose cumprod cumsum diagonal dot
    max mean min nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take
    trace var"""

# Each function that writes into its first argument, and where it takes the values to write.
_WRITERS = {
    np.copyto: 1, np.fill_diagonal: 1, np.put: 2, np.put_along_axis: 2, np.putmask: 2,
}  # fmt: skip


def _operator(function: Callable[..., Any], ufunc: np.ufunc, is_swapped: bool = False) -> Any:
    def method(self: StandIn, other: Any) -> Any:
        if not isinstance(other, _OPERAND_TYPES):
            cuts.check_kind(other)
            return NotImplemented  # Python then asks the other operand, such as a Tensor.
        operands = (other, self) if is_swapped else (self, other)
        if op := dispatch.OPS.get(ufunc):
            return run_op(op, function, *operands)
        return call(function, operands, {}, dispatch.translation_of(ufunc))

    return method


def _both_ways(function: Callable[..., Any], ufunc: np.ufunc) -> tuple[Any, Any]:
    return _operator(function, ufunc), _operator(function, ufunc, is_swapped=True)


def _unary(function: Callable[..., Any], ufunc: np.ufunc) -> Any:
    return lambda self: run_op(dispatch.OPS[ufunc], function, self)


def _staircase(function: Callable[..., Any]) -> Any:
    """Make a method such as `int`, whose result is flat wherever it has a slope at all."""

    def method(self: StandIn, *args: Any) -> Any:
        if following.holds_integers(self) and has_gradient(self):
            raise cuts.integers_used_as_such(f"{function.__name__}()")
        return function(value_of(self), *args)

    return method


def _or_tensors(name: str, method: Callable[..., Any]) -> Any:
    """If NumPy's method refuses some arguments, such as `dim=`, they are for the Tensor's."""

    def either(self: StandIn, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(self, *args, **kwargs)
        except TypeError as error:
            if isinstance(error, cuts.CutsGraph) or not hasattr(self._tensor, name):
                raise
        return getattr(self._tensor, name)(*args, **kwargs)

    return either


def _memory_refused(name: str) -> AttributeError:
    fix = "If it needs no gradient, use it on w.detach().numpy()."
    if name == "resize":
        fix = "For another shape, write w = w.reshape(...). For another size, slice or np.pad it."
    return AttributeError(
        f".{name} reaches the memory behind the numbers, so it would cut the graph. {fix}"
    )


class _Numeric(StandIn):
    """What NumPy's arrays and scalars have in common."""

    __slots__ = ()

    # Operators. Python's own find the value, so that a Python number goes on acting as one.

    __add__, __radd__ = _both_ways(operator.add, np.add)
    __sub__, __rsub__ = _both_ways(operator.sub, np.subtract)
    __mul__, __rmul__ = _both_ways(operator.mul, np.multiply)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv, np.divide)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv, np.floor_divide)
    __mod__, __rmod__ = _both_ways(operator.mod, np.remainder)
    __divmod__, __rdivmod__ = _both_ways(divmod, np.divmod)
    __pow__, __rpow__ = _both_ways(operator.pow, np.power)
    __matmul__, __rmatmul__ = _both_ways(operator.matmul, np.matmul)
    __and__, __rand__ = _both_ways(operator.and_, np.bitwise_and)
    __or__, __ror__ = _both_ways(operator.or_, np.bitwise_or)
    __xor__, __rxor__ = _both_ways(operator.xor, np.bitwise_xor)
    __eq__ = _operator(operator.eq, np.equal)
    __ne__ = _operator(operator.ne, np.not_equal)
    __lt__ = _operator(operator.lt, np.less)
    __le__ = _operator(operator.le, np.less_equal)
    __gt__ = _operator(operator.gt, np.greater)
    __ge__ = _operator(operator.ge, np.greater_equal)
    __neg__ = _unary(operator.neg, np.negative)
    __pos__ = _unary(operator.pos, np.positive)
    __abs__ = _unary(operator.abs, np.absolute)
    __invert__ = _unary(operator.invert, np.invert)

    def __getitem__(self, index: Any) -> Any:
        key = _as_key(index)
        return run_op(shapes.index, operator.itemgetter(key), self, key=key)

    # NumPy's functions, and ours

    __pandas_priority__ = 5000  # so that `series * x` comes here, and is refused by name

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return _call_numpy(function, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _call_numpy(function, args, kwargs)

    def _apply(self, op: Op, /, *operands: Any, **options: Any) -> Any:
        """Called on arrays alone, an op gives an array, or a scalar."""
        if any(isinstance(operand, Tracked) for operand in operands):
            return apply(op, *operands, **options)
        arrays_as_tensors = [wrap(x.copy()) if type(x) is np.ndarray else x for x in operands]
        tensors = [tensor_of(x) if isinstance(x, StandIn) else x for x in arrays_as_tensors]
        result = following.as_stand_in(apply(op, *tensors, **options))
        return result if result.ndim else result[()]

    # Attributes

    @property
    def shape(self) -> tuple[int, ...]:
        return self._tensor._array.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        raise cuts.CutsGraph("Setting .shape would cut the graph. Write w = w.reshape(...).")

    @property
    def ndim(self) -> int:
        return self._tensor._array.ndim

    @property
    def size(self) -> int:
        return self._tensor._array.size

    T = property(lambda self: np.transpose(self))
    mT = property(lambda self: np.matrix_transpose(self))
    real = property(lambda self: np.real(self))
    imag = property(lambda self: np.imag(self))
    flat = property(lambda self: _Flat(self))

    def __getattr__(self, name: str) -> Any:
        if name in _DESCRIPTIONS:
            is_float = self._integers is None
            return getattr(self._tensor._array if is_float else np.asarray(self._integers), name)
        if name.startswith("_") or not hasattr(self._tensor, name) or name == "data":
            if name.startswith("_") or not hasattr(value_of(self), name):
                raise AttributeError(f"'{self._kind.__name__}' object has no attribute '{name}'")
            if has_gradient(self):
                raise _memory_refused(name)
            return getattr(following.hand_out(self), name)
        return getattr(self._tensor, name)

    # Methods whose arguments differ from those of NumPy's function

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def copy(self, order: Any = "C") -> Any:
        return np.copy(self, order) if self._kind is np.ndarray else self

    def flatten(self, order: Any = "C") -> Any:
        return np.ravel(self, order).copy()

    def astype(self, dtype: Any, *args: Any, **options: Any) -> Any:
        def convert(x: Any) -> Any:
            return (x if hasattr(x, "astype") else np.float64(x)).astype(dtype, *args, **options)

        return call(convert, [self], {}, lambda x: x.to(np.dtype(dtype)))

    def view(self, dtype: Any = None) -> Any:
        if dtype is not None and np.dtype(dtype) != self.dtype:
            raise cuts.CutsGraph("A view with another dtype would cut the graph. Use astype.")
        return self[...] if self._kind is np.ndarray else self

    def clip(self, min: Any = None, max: Any = None, **options: Any) -> Any:
        return np.clip(self, min, max, **options)

    def compress(self, condition: Any, axis: Any = None) -> Any:
        return np.compress(condition, self, axis)

    def conjugate(self) -> Any:
        return self

    conj = conjugate

    def to_device(self, device: Any) -> Any:
        return self

    def item(self, *position: Any) -> Any:
        """A Python number would lose the gradient, so this is a stand-in for one."""
        value = np.asarray(value_of(self)).item(*position)
        if not has_gradient(self):
            return value
        where = position[0] if len(position) == 1 else position or 0
        element = self[where] if isinstance(where, tuple) else self.flat[where]
        return stand_in_for(value, element._tensor)

    def tolist(self) -> Any:
        return [row.tolist() for row in self] if self.ndim else self.item()  # type: ignore[attr-defined]

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy("K")

    # Leaving the graph

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(following.hand_out(self), dtype, copy=copy)

    def __float__(self) -> float:
        if has_gradient(self):
            cuts.check_float()
        return float(value_of(self))

    __int__ = _staircase(int)

    def __index__(self) -> int:
        return operator.index(value_of(self))

    def __bool__(self) -> bool:
        return bool(value_of(self))

    def __hash__(self) -> int:
        if has_gradient(self):
            raise cuts.CutsGraph(
                "A cache, a set or a dict's keys would mix up equal numbers whose gradients "
                "differ. Leave out the cache, or keep the numbers in a list."
            )
        return hash(value_of(self))

    def __reduce__(self) -> Any:
        if has_gradient(self):
            raise cuts.CutsGraph("pickle would cut the graph. Use copy(), and stay in one process.")
        return operator.itemgetter(0), ([value_of(self)],)

    def __repr__(self) -> str:
        return repr(value_of(self))

    def __str__(self) -> str:
        return str(value_of(self))

    def __format__(self, spec: str) -> str:
        return format(value_of(self), spec)


for _name in _LIKE_FUNCTIONS.split():
    setattr(_Numeric, _name, _or_tensors(_name, getattr(np, _name)))
for _name in ("flatten", "view"):
    setattr(_Numeric, _name, _or_tensors(_name, getattr(_Numeric, _name)))


@numbers.Real.register
class ScalarStandIn(_Numeric):
    """Stands for a number. It cannot change, so `x += 1` makes a new one."""

    __slots__ = ()
    __iter__ = None  # Otherwise Python would try to loop by indexing.

    __round__ = _staircase(round)
    __floor__ = _staircase(math.floor)
    __ceil__ = _staircase(math.ceil)
    __trunc__ = _staircase(math.trunc)

    def is_integer(self) -> bool:
        return float(value_of(self)).is_integer()


def _in_place(function: Callable[..., Any], ufunc: np.ufunc) -> Any:
    def on_a_copy(array: Array, other: Any) -> Any:
        return function(array.copy("K"), other)

    def method(self: StandIn, other: Any) -> Any:
        other = following.as_stand_in(other)
        following.overwrite(self, run_op(dispatch.OPS[ufunc], on_a_copy, self, other))
        return self

    return method


class ArrayStandIn(_Numeric):
    """Stands for an ndarray. A write to it reaches its views, as in NumPy."""

    __slots__ = ()

    __iadd__ = _in_place(operator.iadd, np.add)
    __isub__ = _in_place(operator.isub, np.subtract)
    __imul__ = _in_place(operator.imul, np.multiply)
    __itruediv__ = _in_place(operator.itruediv, np.divide)
    __ifloordiv__ = _in_place(operator.ifloordiv, np.floor_divide)
    __imod__ = _in_place(operator.imod, np.remainder)
    __ipow__ = _in_place(operator.ipow, np.power)
    __imatmul__ = _in_place(operator.imatmul, np.matmul)
    __iand__ = _in_place(operator.iand, np.bitwise_and)
    __ior__ = _in_place(operator.ior, np.bitwise_or)
    __ixor__ = _in_place(operator.ixor, np.bitwise_xor)

    def __setitem__(self, index: Any, value: Any) -> None:
        is_row_move = type(index) is int and type(value) is ArrayStandIn
        if is_row_move and following.shares_memory(self._tensor._array, value._tensor._array):
            cuts.check_row_move()
        following.write(self, _as_key(index), value)

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, *args: Any, **options: Any) -> Any:
        if options.keys() & {"dim", "descending"}:
            return self._tensor.sort(*args, **options)  # type: ignore[attr-defined]
        self[...] = np.sort(self, *args, **options)
        return None

    def partition(self, *args: Any, **options: Any) -> None:
        self[...] = np.partition(self, *args, **options)

    def __len__(self) -> int:
        return len(self._tensor._array)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return value_of(value) in value_of(self)


StandIn._scalar_type = ScalarStandIn
StandIn._array_type = ArrayStandIn


class _Flat:
    """What `x.flat` is: the elements in row order, to read or write by position."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __len__(self) -> int:
        return int(self._array.size)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        return np.ravel(self._array)[index].copy()

    def __setitem__(self, index: Any, value: Any) -> None:
        np.put(self._array, np.arange(len(self))[index], value)

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        return np.array(self[:])


def _as_key(index: Any) -> shapes.Key:
    """Copy an index, so that a later change to it cannot reach the backward pass."""
    return tuple(map(_key_part, index)) if isinstance(index, tuple) else (_key_part(index),)


def _key_part(part: Any) -> Any:
    if type(part) in (int, slice, bool) or part is None or part is ...:
        return part
    array = np.array(map_leaves(value_of, part))
    if array.dtype.kind not in "iu" and (array.size or isinstance(part, np.ndarray)):
        return array  # It is a mask, or else NumPy will refuse it.
    return int(array) if isinstance(value_of(part), numbers.Integral) else array.astype(np.intp)


def _call_numpy(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Run one of NumPy's functions, which has a stand-in among its arguments."""
    if (result := shortcuts.run(function, args, kwargs)) is not NotImplemented:
        return result
    if "out" in kwargs:
        return _call_into(kwargs.pop("out"), function, args, kwargs)
    if (function in _WRITERS or function == np.add.at) and args:
        return _call_writer(function, args, kwargs)
    if any(isinstance(x, Tracked) for x in leaves((args, kwargs))):
        args, kwargs = map_leaves(_as_tensor, (args, kwargs))
        return dispatch.dispatch(function, args, kwargs)
    return call(function, args, kwargs)


def _as_tensor(x: Any) -> Any:
    return tensor_of(x) if has_gradient(x) else value_of(x)


def _call_into(out: Any, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Run a function that was given `out=`, as `array += x` gives it."""
    if isinstance(out, tuple) and len(out) > 1:
        raise cuts.no_rule(function)
    (target,) = out if isinstance(out, tuple) else (out,)
    where = kwargs.pop("where", True) if isinstance(function, np.ufunc) else True
    result = _call_numpy(function, args, kwargs)
    if target is None:
        return result
    if isinstance(target, Tracked):
        return target.copy_(result)  # type: ignore[attr-defined]
    result = following.as_stand_in(result)
    _call_writer(np.copyto, (target, result), {"where": value_of(where)})
    return target


def _call_writer(function: Any, args: Any, kwargs: dict[str, Any]) -> None:
    """Run a function that writes into its first argument."""
    target, *others = map_leaves(following.as_stand_in, args)
    if not any(map(has_gradient, leaves((args, kwargs)))) or not isinstance(target, StandIn):
        if any(map(has_gradient, leaves((others, kwargs)))):
            raise cuts.write_to_plain_array()
        plain_args, plain_kwargs = map_leaves(value_of, (args, kwargs))
        function(*plain_args, **plain_kwargs)
        return
    position = _WRITERS.get(function, 2)
    if len(args) <= position:
        raise cuts.no_rule(function)
    settings = [*map_leaves(value_of, others)]
    if function == np.add.at:
        target += _added_at(target, _as_key(settings[0]), others[1])
        return

    def on_a_copy(array: Array, values: Any) -> Array:
        settings[position - 1] = values
        function(array := array.copy(), *settings, **kwargs)
        return array

    written = call(on_a_copy, [target, others[position - 1]], {}, dispatch.moving(on_a_copy))
    following.write(target, (...,), written)


def _added_at(target: Any, key: shapes.Key, values: Any) -> Any:
    spread = np.zeros_like(target)[key] + values
    return shapes.scatter_add(spread, key=key, shape=target.shape)
