"""Square matrices, or batches of them, under PyTorch's names. `np.linalg`'s keep the graph too."""

from typing import Any, NamedTuple

import numpy as np

from minigrad.checks import calls
from minigrad.ops import matrices
from minigrad.tensors import Operand, Tensor, apply, one_box
from minigrad.tensors.creation import as_tensor

__all__ = ["LinAlgError", "cholesky", "det", "eigh", "inv", "slogdet", "solve"]

LinAlgError = np.linalg.LinAlgError


class SignAndLog(NamedTuple):
    """What `slogdet` returns."""

    sign: Tensor
    logabsdet: Tensor


class Eigen(NamedTuple):
    """What `eigh` returns."""

    eigenvalues: Tensor
    eigenvectors: Tensor


def solve(A: Operand, B: Operand) -> Tensor:
    """Return the X for which `A @ X` is B. That may be a vector for each matrix, or a matrix.

    >>> minigrad.linalg.solve(2 * minigrad.eye(2), minigrad.tensor([2.0, 6.0]))
    tensor([1., 3.])
    """
    a = as_tensor(A)
    b = as_tensor(B)
    if b.ndim > 1 and b.shape == a.shape[:-1]:  # NumPy would take these vectors for a matrix.
        return apply(matrices.solve, a, b[..., None])[..., 0]
    return apply(matrices.solve, a, b)


def inv(A: Operand) -> Tensor:
    """Return the inverse. To multiply by it, `solve` is quicker and more exact."""
    return apply(matrices.inv, as_tensor(A))


def det(A: Operand) -> Tensor:
    """Return the determinant."""
    return apply(matrices.det, as_tensor(A))


def slogdet(A: Operand) -> SignAndLog:
    """Return the determinant's sign, and the logarithm of its size, which does not overflow."""
    a = as_tensor(A)
    return SignAndLog(apply(matrices.det_sign, a), apply(matrices.log_det, a))


@one_box("Cholesky factor")
def cholesky(A: Operand, *, upper: bool = False) -> Tensor:
    """Return the lower triangular L for which `L @ L.mT` is A, or with `upper` its transpose."""
    a = _symmetric(A)
    return apply(matrices.cholesky, a.mT).mT if upper else apply(matrices.cholesky, a)


@one_box("eigh")
def eigh(A: Operand, UPLO: str = "L") -> Eigen:
    """Return a symmetric matrix's eigenvalues, least first, and its eigenvectors as columns."""
    if UPLO not in ("L", "U"):
        raise ValueError(f"UPLO names the triangle to read, 'L' or 'U', and not {UPLO!r}.")
    both = apply(matrices.eigh, _symmetric(A), upper=UPLO == "U")
    return Eigen(both[..., 0, :], both[..., 1:, :])


def _symmetric(matrix: Any) -> Tensor:
    """A tensor gets PyTorch's symmetric gradient. An array under `grad` gets NumPy's true one."""
    if isinstance(matrix, Tensor) and matrix.requires_grad:
        return apply(matrices.as_symmetric, matrix)
    return as_tensor(matrix)


calls.public_functions(globals(), set(__all__) - {"LinAlgError"})
