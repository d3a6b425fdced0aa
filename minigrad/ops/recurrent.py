"""One time step of an LSTM, as three ops. From smaller ops it would take sixteen.

`gates` holds four equal parts side by side: how much to take in (i), how much to keep (f), the new
content (n) and how much to put out (o).
"""

from typing import Any

import numpy as np

from minigrad.core.engine import Array, Value
from minigrad.ops.op import Op


def _part(gates: Value, name: str) -> Value:
    width = gates.shape[-1] // 4
    place = "ifno".index(name)
    return gates[..., place * width : (place + 1) * width]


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


def _memory_rule(g: Value, out: Value, gates: Value, c: Value) -> Value:
    parts = [g * _part(gates, "n"), g * c, g * _part(gates, "i"), np.zeros_like(g)]
    return np.concatenate(parts, axis=-1)


lstm_memory = Op(
    "memory",
    lambda gates, c: _part(gates, "f") * c + _part(gates, "i") * _part(gates, "n"),
    rules=[_memory_rule, lambda g, out, gates, c: g * _part(gates, "f")],
    label="LSTM memory",
)

lstm_output = Op(
    "output",
    lambda gates, c: _part(gates, "o") * np.tanh(c),
    rules=[
        lambda g, out, gates, c: np.concatenate([np.zeros_like(g)] * 3 + [g * np.tanh(c)], axis=-1),
        lambda g, out, gates, c: g * (_part(gates, "o") - out * np.tanh(c)),
    ],
    label="LSTM output",
)
