"""One time step of a recurrent layer. The layers in `recurrent.py` run these along a sequence.

A `_mg_step` gets `x`, the input after its linear map, and the weight and bias of the state's map.
"""

import math
from typing import Any, TypeAlias

from minigrad.checks.errors import ShapeError, wrong_input
from minigrad.nn import functional as F
from minigrad.nn import init
from minigrad.nn.module import Module
from minigrad.ops.linalg import linear
from minigrad.ops.recurrent import lstm_gates, lstm_memory, lstm_output
from minigrad.tensors import Parameter, Tensor, apply, called
from minigrad.tensors.creation import as_tensor, empty, zeros

State: TypeAlias = tuple[Tensor, ...]  # (h,), or an LSTM's (h, c)


class Recurrence(Module):
    """What a cell and a layer share. In a layer, the weights' names end in a suffix, like "_l0"."""

    hidden_size: int
    _mg_gates = 1
    _mg_state_names: tuple[str, ...] = ("h_0",)
    # This is True if a step needs only the sum of the two linear maps, and not each alone.
    _mg_adds_biases = True

    def _mg_step(self, x: Tensor, weight: Tensor, bias: Tensor | None, *state: Tensor) -> State:
        """Return the next state."""
        raise NotImplementedError

    def _mg_add_weights(self, suffix: str, width: int, has_bias: bool, **options: Any) -> None:
        rows = self._mg_gates * self.hidden_size
        shapes: dict[str, Any] = {"weight_ih": (rows, width), "weight_hh": (rows, self.hidden_size)}
        if has_bias:
            shapes |= {"bias_ih": rows, "bias_hh": rows}
        for name, shape in shapes.items():
            self.register_parameter(name + suffix, Parameter(empty(shape, **options)))

    def reset_parameters(self) -> None:
        """Draw new values evenly from ±1/√hidden_size."""
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _mg_prepare(self, x: Tensor, suffix: str) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return the first three arguments of `_mg_step`, with x for all the steps at once."""
        w_ih = getattr(self, f"weight_ih{suffix}")
        w_hh = getattr(self, f"weight_hh{suffix}")
        b_ih = getattr(self, f"bias_ih{suffix}", None)
        b_hh = getattr(self, f"bias_hh{suffix}", None)
        if self._mg_adds_biases and b_hh is not None:  # add them once, and not at every step
            b_ih = called("the biases' sum", b_ih + b_hh)
            b_hh = None
        return F.linear(x, w_ih, b_ih), w_hh, b_hh

    def _mg_first_state(self, x: Tensor, given: Any, shape: tuple[int, ...], fix: str) -> State:
        """Return the state that was `given`, once it is checked, or else zeros."""
        names = self._mg_state_names
        if given is None:
            dtype = next(self.parameters()).dtype
            return tuple(called(name, zeros(shape, dtype=dtype)) for name in names)
        state = tuple(map(as_tensor, given if isinstance(given, tuple | list) else [given]))
        needs = f"{type(self).__name__} needs its state, {' and '.join(names)}"
        if len(state) != len(names):
            form = "a pair" if len(names) > 1 else "one tensor"
            raise ShapeError(f"{needs}, as {form}, but got {len(state)}.")
        if any(part.shape != shape for part in state):
            found = ", ".join(str(part.shape) for part in state)
            raise ShapeError(
                f"{needs}, in shape {shape} for an input of shape {x.shape}, but got {found}. "
                f"{fix} With no state, it starts from zeros."
            )
        return state


class RNNStep(Recurrence):
    def _mg_set_nonlinearity(self, nonlinearity: str) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}.")
        self.nonlinearity = nonlinearity

    def _mg_step(self, x: Tensor, weight: Tensor, bias: Tensor | None, *state: Tensor) -> State:
        total = called("sum", apply(linear, state[0], weight, x))
        return (called("h", total.tanh() if self.nonlinearity == "tanh" else total.relu()),)


class LSTMStep(Recurrence):
    _mg_gates = 4
    _mg_state_names = ("h_0", "c_0")

    def _mg_step(self, x: Tensor, weight: Tensor, bias: Tensor | None, *state: Tensor) -> State:
        h, c = state
        sums = called("sums", apply(linear, h, weight, x))
        gates = called("gates", apply(lstm_gates, sums))
        c = called("c", apply(lstm_memory, gates, c))
        return called("h", apply(lstm_output, gates, c)), c


class GRUStep(Recurrence):
    _mg_gates = 3
    _mg_adds_biases = False

    def _mg_step(self, x: Tensor, weight: Tensor, bias: Tensor | None, *state: Tensor) -> State:
        (h,) = state
        u = called("sums from h", F.linear(h, weight, bias))
        x_r, x_z, x_n = map(called, ("r from x", "z from x", "n from x"), x.chunk(3, -1))
        u_r, u_z, u_n = map(called, ("r from h", "z from h", "n from h"), u.chunk(3, -1))
        r = called("reset gate r", (x_r + u_r).sigmoid())
        z = called("update gate z", (x_z + u_z).sigmoid())
        n = called("new content n", (x_n + r * u_n).tanh())
        return (called("h", (1 - z) * n + z * h),)


class _Cell(Recurrence):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if min(input_size, hidden_size) < 1:
            raise ValueError(f"Sizes must be at least 1, not {input_size} and {hidden_size}.")
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias
        self._mg_add_weights("", input_size, bias, device=device, dtype=dtype)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        """Return the state after one step."""
        x = as_tensor(input)
        if x.ndim not in (1, 2) or x.shape[-1] != self.input_size:
            fix = "A cell takes one time step, with its features in the last dimension."
            raise wrong_input(
                type(self).__name__, f"shape (batch, {self.input_size})", x.shape, fix
            )
        shape = *x.shape[:-1], self.hidden_size
        state = self._mg_first_state(x, hx, shape, "A cell's state has no dimension for layers.")
        state = self._mg_step(*self._mg_prepare(x, ""), *state)
        return state if len(state) > 1 else state[0]

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class RNNCell(RNNStep, _Cell):
    """One step of an RNN: `h = cell(x, h)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self._mg_set_nonlinearity(nonlinearity)
        super().__init__(input_size, hidden_size, bias, device, dtype)


class LSTMCell(LSTMStep, _Cell):
    """One step of an LSTM: `h, c = cell(x, (h, c))`."""


class GRUCell(GRUStep, _Cell):
    """One step of a GRU: `h = cell(x, h)`."""
