"""Recurrent layers. Each is one cell, which a shared loop runs along the sequence.

A cell gets `x`, the input after its linear map, and the weight and bias for the hidden state's map.
"""

import itertools
import math
from typing import Any, TypeAlias

from minigrad.checks import modes, place
from minigrad.checks.errors import ShapeError, wrong_input
from minigrad.core.engine import tick
from minigrad.nn import functional as F
from minigrad.nn import init
from minigrad.nn.module import Module
from minigrad.nn.utils.rnn import PackedSequence
from minigrad.ops.linalg import linear
from minigrad.ops.recurrent import lstm_gates, lstm_memory, lstm_output
from minigrad.tensors import Parameter, Tensor, apply, node_of
from minigrad.tensors.creation import as_tensor, empty, zeros
from minigrad.tensors.grad_mode import is_grad_enabled
from minigrad.tensors.namespace import cat, stack
from minigrad.tensors.node import TimeStep

State: TypeAlias = tuple[Tensor, ...]  # (h,), or an LSTM's (h, c)


class _Recurrent(Module):
    _gates: int
    _state_names: tuple[str, ...] = ("h_0",)
    # This is True if the cell needs only the sum of the two linear maps, and not each alone.
    _adds_biases = True

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if min(input_size, hidden_size, num_layers) < 1 or not 0 <= dropout <= 1:
            raise ValueError("Sizes and num_layers must be at least 1, and dropout from 0 to 1.")
        if dropout and num_layers == 1:
            place.warn(
                f"dropout={dropout} acts between layers, so with num_layers=1 it does nothing. Add "
                "a layer, or put an nn.Dropout after this one."
            )
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bias, self.batch_first = bias, batch_first
        self.dropout, self.bidirectional = dropout, bidirectional
        rows = self._gates * hidden_size
        for layer, way in itertools.product(range(num_layers), self._ways()):
            width = hidden_size * len(self._ways()) if layer else input_size
            shapes: dict[str, Any] = {"weight_ih": (rows, width), "weight_hh": (rows, hidden_size)}
            for name, shape in (
                shapes | {"bias_ih": rows, "bias_hh": rows} if bias else shapes
            ).items():
                values = empty(shape, device=device, dtype=dtype)
                self.register_parameter(f"{name}_l{layer}{way}", Parameter(values))
        self.reset_parameters()

    def flatten_parameters(self) -> None:
        """Do nothing. In PyTorch this is a hint for the GPU."""

    def _ways(self) -> list[str]:
        return ["", "_reverse"] if self.bidirectional else [""]

    def reset_parameters(self) -> None:
        """Draw new values evenly from ±1/√hidden_size."""
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _cell(self, x: Tensor, weight: Tensor, bias: Tensor | None, *state: Tensor) -> State:
        """Return the next state."""
        raise NotImplementedError

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """Return the last layer's h at every step, and every layer's final state."""
        packed = input if isinstance(input, PackedSequence) else None
        x = packed.data if packed else as_tensor(input)
        time = int(self.batch_first and x.ndim == 3)
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size or not x.shape[time]:
            order = "batch, steps" if self.batch_first else "steps, batch"
            fix = "Its input_size must equal the last dimension, which holds one step's features."
            fix += " If each step is a single number, use unsqueeze(-1)." * (self.input_size == 1)
            raise wrong_input(
                type(self).__name__, f"shape ({order}, {self.input_size})", x.shape, fix
            )
        sizes = packed.batch_sizes.tolist() if packed else None
        batch = sizes[:1] if sizes else [x.shape[1 - time]] if x.ndim == 3 else []
        first = _in_order(self._first_state(x, batch, hx), packed and packed.sorted_indices)
        starts, ends = zip(*map(Tensor.unbind, first)), []
        if self.dropout and self.num_layers > 1:
            modes.note_run(self, is_grad_enabled())
        for layer in range(self.num_layers):
            x = F.dropout(x, self.dropout, self.training) if layer else x
            runs = [
                self._run(x, time, next(starts), f"_l{layer}{way}", sizes) for way in self._ways()
            ]
            x = cat([hs for hs, _ in runs], -1) if self.bidirectional else runs[0][0]
            ends += [state for _, state in runs]
        final = _in_order(tuple(map(stack, zip(*ends))), packed and packed.unsorted_indices)
        return packed._replace(data=x) if packed else x, final if len(final) > 1 else final[0]

    def _run(
        self, x: Tensor, time: int, state: State, suffix: str, sizes: list[int] | None
    ) -> tuple[Tensor, State]:
        """Run one layer in one direction. A packed input has the `sizes` of its steps."""
        w_ih, w_hh = (getattr(self, f"weight_{part}{suffix}") for part in ("ih", "hh"))
        b_ih, b_hh = (getattr(self, f"bias_{part}{suffix}", None) for part in ("ih", "hh"))
        if self._adds_biases and b_hh is not None:  # add them once, and not at every step
            b_ih, b_hh = b_ih + b_hh, None
        x, order, hs = F.linear(x, w_ih, b_ih), -1 if suffix.endswith("reverse") else 1, []
        steps = x.split(sizes) if sizes else x.unbind(time)
        for t, x_t in list(enumerate(steps, 1))[::order]:
            # Sequences that do not reach this step come last, and keep their state.
            is_short = sizes and len(x_t) < len(state[0])
            old = tuple(part[: len(x_t)] for part in state) if is_short else state
            start, new = tick(), self._cell(x_t, w_hh, b_hh, *old)
            for name, before, part in zip("hc", old, new):
                if node := part.grad_fn:
                    numbers = start, node_of(x_t).number, node_of(before).number
                    node.time_step = TimeStep(name, suffix, t, len(steps), *numbers)
            state = tuple(cat([a, b[len(a) :]]) for a, b in zip(new, state)) if is_short else new
            hs.append(new[0])
        return cat(hs[::order]) if sizes else stack(hs[::order], time), state

    def _first_state(self, x: Tensor, batch: list[int], given: Any) -> State:
        shape, names = (
            (self.num_layers * len(self._ways()), *batch, self.hidden_size),
            self._state_names,
        )
        if given is None:
            return (zeros(shape, dtype=self.weight_hh_l0.dtype),) * len(names)
        state = tuple(map(as_tensor, given if isinstance(given, tuple | list) else [given]))
        needs = f"{type(self).__name__} needs its state, {' and '.join(names)}"
        if len(state) != len(names):
            form = "a pair" if len(names) > 1 else "one tensor"
            raise ShapeError(f"{needs}, as {form}, but got {len(state)}.")
        if [part.shape for part in state] != [shape] * len(names):
            found = ", ".join(str(part.shape) for part in state)
            raise ShapeError(
                f"{needs}, in shape {shape} for an input of shape {x.shape}, but got {found}."
                " That is (layers × directions, batch, hidden_size), even with batch_first. If "
                "only the batch differs, look for a missing batch_first=True or a shorter last "
                "batch. With no state, it starts from zeros."
            )
        return state

    def extra_repr(self) -> str:
        usual = dict(num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False)
        changed = [f"{k}={getattr(self, k)}" for k in usual if getattr(self, k) != usual[k]]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])


def _in_order(state: State, order: Any) -> State:
    return state if order is None else tuple(part[:, order] for part in state)


class RNN(_Recurrent):
    """h' = tanh(W_ih·x + b_ih + W_hh·h + b_hh), or the same with `nonlinearity="relu"`."""

    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}.")
        self.nonlinearity = nonlinearity
        settings = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(input_size, hidden_size, *settings, device=device, dtype=dtype)

    def _cell(self, x: Tensor, weight: Tensor, bias: Tensor | None, *state: Tensor) -> State:
        total = apply(linear, state[0], weight, x)
        return (total.tanh() if self.nonlinearity == "tanh" else total.relu(),)


class LSTM(_Recurrent):
    """Keeps a memory, c, beside h. Gates choose what to forget (f), take in (i) and put out (o).

    >>> outputs, (h, c) = minigrad.nn.LSTM(3, 8, batch_first=True)(minigrad.rand(4, 10, 3))
    >>> outputs.shape, h.shape
    ((4, 10, 8), (1, 4, 8))
    """

    _gates, _state_names = 4, ("h_0", "c_0")

    def _cell(self, x: Tensor, weight: Tensor, bias: Tensor | None, *state: Tensor) -> State:
        h, c = state
        gates = apply(lstm_gates, apply(linear, h, weight, x))
        c = apply(lstm_memory, gates, c)
        return apply(lstm_output, gates, c), c


class GRU(_Recurrent):
    """A gate z chooses between the old h and a new one, n, which a gate r lets the old h into."""

    _gates, _adds_biases = 3, False

    def _cell(self, x: Tensor, weight: Tensor, bias: Tensor | None, *state: Tensor) -> State:
        u = F.linear(state[0], weight, bias)
        (h,), (x_r, x_z, x_n), (u_r, u_z, u_n) = state, x.chunk(3, -1), u.chunk(3, -1)
        r = (x_r + u_r).sigmoid()
        z = (x_z + u_z).sigmoid()
        n = (x_n + r * u_n).tanh()
        return ((1 - z) * n + z * h,)
