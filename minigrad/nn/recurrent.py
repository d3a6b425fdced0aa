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
from minigrad.tensors.boxes import called, run_in_box
from minigrad.tensors.creation import as_tensor
from minigrad.tensors.grad_mode import is_grad_enabled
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
        for layer, way in itertools.product(range(num_layers), self._ways()):
            width = hidden_size * len(self._ways()) if layer else input_size
            self._add_weights(f"_l{layer}{way}", width, bias, device=device, dtype=dtype)
        self.reset_parameters()

    def flatten_parameters(self) -> None:
        """Do nothing. In PyTorch this is a hint for the GPU."""

    def _ways(self) -> list[str]:
        return ["", "_reverse"] if self.bidirectional else [""]

    @property
    def _flat_weights_names(self) -> list[str]:
        """The parameters' names. Textbooks read PyTorch's field of this name."""
        return list(self._parameters)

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
        shape = self.num_layers * len(self._ways()), *batch, self.hidden_size
        first = self._first_state(x, hx, shape, _STATE_FIX)
        first = _in_order(first, packed and packed.sorted_indices)
        starts = zip(*map(Tensor.unbind, first))
        ends = []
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
        x, w_hh, b_hh = self._prepare(x, suffix)
        x = called("x's part, all times", x, "all times")
        state = tuple(called(f"{name} at the start", part) for name, part in zip("hc", state))
        order = -1 if suffix.endswith("reverse") else 1
        hs = []
        ends = list(itertools.accumulate(sizes or [], initial=0))
        count = len(sizes) if sizes else x.shape[time]
        has_one_run = self.num_layers == 1 and not self.bidirectional
        which = "" if has_one_run else f"layer {suffix[2:].replace('_', ', ')}, "

        def step(t: int, old: State) -> State:
            key = (slice(ends[t], ends[t + 1]),) if sizes else (slice(None),) * time + (t,)
            x_now = called("x's part", apply(index, x, key=key), "one time")
            return self._step(x_now, w_hh, b_hh, *old)

        for t in range(count)[::order]:
            # Sequences that do not reach this step come last, and keep their state.
            is_short = sizes and sizes[t] < len(state[0])
            old = tuple(part[: ends[t + 1] - ends[t]] for part in state) if is_short else state
            label = f"{which}time step {t + 1}"
            given = zip(("h before", "c before"), old)
            action = functools.partial(step, t, old)
            new = run_in_box("time step", label, given, action, time=(t + 1, count))
            state = tuple(cat([a, b[len(a) :]]) for a, b in zip(new, state)) if is_short else new
            hs.append(new[0])
        outputs = cat(hs[::order]) if sizes else stack(hs[::order], time)
        return called("h at all times", outputs), state

    def extra_repr(self) -> str:
        usual = dict(num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False)
        changed = [f"{k}={getattr(self, k)}" for k in usual if getattr(self, k) != usual[k]]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])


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
        self._set_nonlinearity(nonlinearity)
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
