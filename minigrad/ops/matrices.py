"""Solving with square matrices, and factoring them. Each op takes a batch of them too."""

from typing import Any

import numpy as np

from minigrad.core.engine import Array, Value
from minigrad.ops.op import Op


def _solve_rule_for_a(g: Value, out: Value, a: Value, b: Value) -> Value:
    part = _solve_rule_for_b(g, out, a, b)
    return -(part[..., None] * out[..., None, :] if b.ndim == 1 else part @ out.mT)


def _solve_rule_for_b(g: Value, out: Value, a: Value, b: Value) -> Value:
    return solve(a.mT, g[..., None])[..., 0] if b.ndim == 1 else solve(a.mT, g)


solve: Op = Op("solve", np.linalg.solve, [_solve_rule_for_a, _solve_rule_for_b], floating=True)
inv = Op(
    "inv",
    np.linalg.inv,
    rules=[lambda g, out, a: -(out.mT @ g @ out.mT)],
    label="inverse",
    floating=True,
)


def _det_rule(g: Value, out: Value, a: Value) -> Value:
    """An element's slope is its cofactor: ± the determinant without its row and column.

    The inverse gives all the cofactors much sooner, but a singular matrix has none.
    """
    n = a.shape[-1]
    if n > 8:
        return (g * out)[..., None, None] * inv(a).mT
    others = np.array([np.delete(np.arange(n), i) for i in range(n)], np.intp, ndmin=2)[:n]
    minors = a[..., others[:, None, :, None], others[None, :, None, :]]
    signs = (-1) ** np.add.outer(np.arange(n), np.arange(n))
    return g[..., None, None] * signs.astype(a.dtype) * det(minors)


det: Op = Op("det", np.linalg.det, rules=[_det_rule], label="determinant", floating=True)
log_det = Op(
    "log_det",
    lambda a: np.linalg.slogdet(a)[1],
    rules=[lambda g, out, a: g[..., None, None] * inv(a).mT],
    label="log |determinant|",
    floating=True,
)
det_sign = Op(
    "det_sign",
    lambda a: np.linalg.slogdet(a)[0],
    rules=[lambda g, out, a: np.zeros_like(a)],
    label="sign of determinant",
    floating=True,
)

# The next two take a symmetric matrix, and read only one triangle of it.


def _half_triangle(a: Value) -> Any:
    """Return 1 below the diagonal, ½ on it, and 0 above it."""
    return np.tri(a.shape[-1], dtype=a.dtype) - np.eye(a.shape[-1], dtype=a.dtype) / 2


def _folded(g: Value) -> Value:
    """An element below the diagonal stands for its mirror image too, and so gets both gradients."""
    return (g + g.mT) * _half_triangle(g)


def _cholesky_rule(g: Value, out: Value, a: Value) -> Value:
    """The formula is in Murray, "Differentiation of the Cholesky decomposition" (2016)."""
    inverse = inv(out)
    return _folded(inverse.mT @ ((out.mT @ g) * _half_triangle(a)) @ inverse)


cholesky = Op(
    "cholesky", np.linalg.cholesky, [_cholesky_rule], label="Cholesky factor", floating=True
)


def _eigh(a: Array, upper: bool) -> Any:
    """A node has one value, so the eigenvalues are a row above the matrix of eigenvectors."""
    values, vectors = np.linalg.eigh(a, "U" if upper else "L")
    return np.concatenate([values[..., None, :], vectors], axis=-2)


def _eigh_rule(g: Value, out: Value, a: Value, upper: bool) -> Value:
    """Two eigenvectors turn towards each other more, the closer their eigenvalues are."""
    values = out[..., :1, :]
    vectors = out[..., 1:, :]
    identity = np.eye(a.shape[-1], dtype=a.dtype)
    gaps = values - values.mT + identity  # The 1s only keep the diagonal from dividing by 0.
    turning = (vectors.mT @ g[..., 1:, :]) * (1 - identity) / gaps
    part = _folded(vectors @ (identity * g[..., :1, :] + turning) @ vectors.mT)
    return part.mT if upper else part


eigh = Op("eigh", _eigh, [_eigh_rule], label="eigenvalues and eigenvectors", floating=True)

# PyTorch shares a symmetric matrix's gradient equally between its two triangles.
as_symmetric = Op("as_symmetric", lambda a: np.copy(a), [lambda g, out, a: (g + g.mT) / 2])
