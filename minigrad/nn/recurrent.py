"""Recurrent layers. Each runs one of the steps in `cells.py` along a sequence."""

import functools
import itertools
from typing import Any

from minigrad.checks import modes, place
from minigrad.checks.errors import wrong_input
from minigrad.nn import functional as F
from minigrad.nn.cells import GRUStep, LSTMStep, Recurrence, RNNStep, State
from minigrad.nn.utils.rnn import PackedSequence
from minigrad.ops.shapes import index
from minigrad.tensors import Tensor, apply
from minigrad.tensors.creation import as_tensor
from minigrad.tensors.graph.boxes import called, run_in_box
from minigrad.tensors.graph.grad_mode import is_grad_enabled
from minigrad.tensors.namespace import cat, stack

_STATE_FIX = (
    "That is (layers × directions, batch, hidden_size), even with batch_first. If only the batch "
    "differs, look for a missing batch_first=True or a shorter last batch."
)


class _Recurrent(Recurrence):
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
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.num_layers = num_layers
        self.bias = bias
        self.batch_first = batch_first
        self.dropout = dropout
        self.bidirectional = bidirectional
        directions = _directions(self)
        for layer in range(num_layers):
            width = input_size if layer == 0 else hidden_size * len(directions)
            for direction in directions:
                self._mg_add_weights(
                    f"_l{layer}{direction}", width, bias, device=device, dtype=dtype
                )
        self.reset_parameters()

    def flatten_parameters(self) -> None:
        """Do nothing. In PyTorch this is a hint for the GPU."""

    @property
    def _flat_weights_names(self) -> list[str]:
        """The parameters' names. Textbooks read PyTorch's field of this name."""
        return list(self._parameters)

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """Return the last layer's h at every step, and every layer's final state."""
        packed = input if isinstance(input, PackedSequence) else None
        x = packed.data if packed else as_tensor(input)
        time = 1 if self.batch_first and x.ndim == 3 else 0  # the dimension of the steps
        _check_input(self, x, time)
        sizes = packed.batch_sizes.tolist() if packed else None
        first = self._mg_first_state(x, hx, _state_shape(self, x, time, sizes), _STATE_FIX)
        if packed:  # It holds the longest sequence first, so the state must be in that order too.
            first = _in_order(first, packed.sorted_indices)
        output, final = _run_layers(self, x, time, first, sizes)
        if packed:
            final = _in_order(final, packed.unsorted_indices)
        state = final if len(final) > 1 else final[0]
        return (packed._replace(data=output) if packed else output), state

    def extra_repr(self) -> str:
        usual = dict(num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False)
        changed = [f"{k}={getattr(self, k)}" for k in usual if getattr(self, k) != usual[k]]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])


def _directions(rnn: _Recurrent) -> list[str]:
    """Return what each direction adds to the names of its weights."""
    return ["", "_reverse"] if rnn.bidirectional else [""]


def _check_input(rnn: _Recurrent, x: Tensor, time: int) -> None:
    if x.ndim not in (2, 3) or x.shape[-1] != rnn.input_size or x.shape[time] == 0:
        order = "batch, steps" if rnn.batch_first else "steps, batch"
        fix = "Its input_size must equal the last dimension, which holds one step's features."
        if rnn.input_size == 1:
            fix += " If each step is a single number, use unsqueeze(-1)."
        raise wrong_input(type(rnn).__name__, f"shape ({order}, {rnn.input_size})", x.shape, fix)


def _state_shape(rnn: _Recurrent, x: Tensor, time: int, sizes: list[int] | None) -> tuple[int, ...]:
    runs = rnn.num_layers * len(_directions(rnn))
    if sizes:  # Every sequence has a first step.
        return runs, sizes[0], rnn.hidden_size
    if x.ndim == 3:
        return runs, x.shape[1 - time], rnn.hidden_size
    return runs, rnn.hidden_size


def _run_layers(
    rnn: _Recurrent, x: Tensor, time: int, first: State, sizes: list[int] | None
) -> tuple[Tensor, State]:
    """Run each layer on the output of the one before. Return the last output, and every state."""
    if rnn.dropout and rnn.num_layers > 1:
        modes.note_run(rnn, is_grad_enabled())
    starts = zip(*(part.unbind() for part in first))  # a State for each layer and direction
    ends = []
    for layer in range(rnn.num_layers):
        if layer > 0:
            x = F.dropout(x, rnn.dropout, rnn.training)
        outputs = []
        for direction in _directions(rnn):
            output, end = _run_steps(rnn, x, time, next(starts), layer, direction, sizes)
            outputs.append(output)
            ends.append(end)
        x = cat(outputs, -1) if rnn.bidirectional else outputs[0]
    return x, tuple(stack(parts) for parts in zip(*ends))


def _run_steps(
    rnn: _Recurrent,
    x: Tensor,
    time: int,
    state: State,
    layer: int,
    direction: str,
    sizes: list[int] | None,
) -> tuple[Tensor, State]:
    """Run one layer in one direction. Return h at every step, and the last state."""
    x, w_hh, b_hh = rnn._mg_prepare(x, f"_l{layer}{direction}")
    x = called("x's part, all times", x, "all times")
    state = tuple(called(f"{name} at the start", part) for name, part in zip("hc", state))
    keys = _keys_of_steps(x, time, sizes)
    caption = "time step"
    if rnn.num_layers > 1 or rnn.bidirectional:
        caption = f"layer {layer}, reverse, time step" if direction else f"layer {layer}, time step"

    def step(t: int, old: State) -> State:
        x_now = called("x's part", apply(index, x, key=keys[t]), "one time")
        return rnn._mg_step(x_now, w_hh, b_hh, *old)

    order = -1 if direction else 1
    hs = []
    for t in range(len(keys))[::order]:
        # Packed sequences that do not reach this step come last, and keep their state.
        old = state
        if sizes and sizes[t] < len(state[0]):
            old = tuple(part[: sizes[t]] for part in state)
        label = f"{caption} {t + 1}"
        operands = zip(("h before", "c before"), old)
        action = functools.partial(step, t, old)
        new = run_in_box("time step", label, operands, action, time=(t + 1, len(keys)))
        hs.append(new[0])
        if old is not state:
            new = tuple(cat([moved, kept[len(moved) :]]) for moved, kept in zip(new, state))
        state = new
    output = cat(hs[::order]) if sizes else stack(hs[::order], time)
    return called("h at all times", output), state


def _keys_of_steps(x: Tensor, time: int, sizes: list[int] | None) -> list[tuple[Any, ...]]:
    """Return the index of each step in x. A packed input has `sizes` rows for its steps."""
    if sizes:
        bounds = itertools.accumulate(sizes, initial=0)
        return [(slice(start, stop),) for start, stop in itertools.pairwise(bounds)]
    earlier_dims = (slice(None),) * time
    return [(*earlier_dims, t) for t in range(x.shape[time])]


def _in_order(state: State, order: Any) -> State:
    return state if order is None else tuple(part[:, order] for part in state)


class RNN(RNNStep, _Recurrent):
    """h' = tanh(W_ih·x + b_ih + W_hh·h + b_hh), or the same with `nonlinearity="relu"`."""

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
        self._mg_set_nonlinearity(nonlinearity)
        settings = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(input_size, hidden_size, *settings, device=device, dtype=dtype)


class LSTM(LSTMStep, _Recurrent):
    """Keeps a memory, c, beside h. Gates choose what to forget (f), take in (i) and put out (o).

    >>> outputs, (h, c) = minigrad.nn.LSTM(3, 8, batch_first=True)(minigrad.rand(4, 10, 3))
    >>> outputs.shape, h.shape
    ((4, 10, 8), (1, 4, 8))
    """


class GRU(GRUStep, _Recurrent):
    """A gate z chooses between the old h and a new one, n, which a gate r lets the old h into."""
