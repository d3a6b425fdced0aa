"""One time step of an LSTM, as three ops. From smaller ops it would take sixteen.

`gates` holds four equal parts side by side: how much to take in (i), how much to keep (f), the new
content (n) and how much to put out (o).
"""

from typing import Any

import numpy as np

from minigrad.core.engine import Array, Value
from minigrad.ops.op import Op


def _quarters(gates: Value) -> list[Value]:
    width = gates.shape[-1] // 4
    return [gates[..., i * width : (i + 1) * width] for i in range(4)]


def _squash(z: Array) -> Any:
    """Apply tanh to the new content, and sigmoid to the three gates."""
    content = slice(z.shape[-1] // 2, z.shape[-1] * 3 // 4)
    result = np.exp(-z)
    result += 1
    np.reciprocal(result, out=result)
    result[..., content] = np.tanh(z[..., content])
    return result


def _squash_rule(g: Value, out: Value, z: Value) -> Value:
    """Sigmoid's slope is (1 - out) * out, and tanh's is (1 - out) * (out + 1)."""
    is_content = np.array([0, 0, 1, 0], z.dtype).repeat(z.shape[-1] // 4)
    return g * (1 - out) * (out + is_content)


lstm_gates = Op("gates", _squash, rules=[_squash_rule], label="LSTM gates", floating=True)


def _next_memory(gates: Value, c: Value) -> Value:
    i, f, n, _ = _quarters(gates)
    return f * c + i * n


def _memory_rule(g: Value, out: Value, gates: Value, c: Value) -> Value:
    i, _, n, _ = _quarters(gates)
    return np.concatenate([g * n, g * c, g * i, np.zeros_like(g)], axis=-1)


lstm_memory = Op(
    "memory",
    lambda gates, c: _next_memory(gates, c),  # as a lambda, `explain` writes it out in place
    rules=[_memory_rule, lambda g, out, gates, c: g * _quarters(gates)[1]],
    label="LSTM memory",
)

lstm_output = Op(
    "output",
    lambda gates, c: _quarters(gates)[3] * np.tanh(c),
    rules=[
        lambda g, out, gates, c: np.concatenate([np.zeros_like(g)] * 3 + [g * np.tanh(c)], axis=-1),
        lambda g, out, gates, c: g * (_quarters(gates)[3] - out * np.tanh(c)),
    ],
    label="LSTM output",
)
