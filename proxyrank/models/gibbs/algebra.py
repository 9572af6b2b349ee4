"""Linear algebra on small matrices. At these sizes LAPACK spends most of its time being called."""

import math

import numpy as np

from proxyrank.archive import Array
from proxyrank.models.gibbs.compiling import kernel


@kernel
def dot(x: Array, y: Array) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@kernel
def matvec(matrix: Array, x: Array) -> Array:
    out = np.empty(len(matrix))
    for i in range(len(matrix)):
        out[i] = dot(matrix[i], x)
    return out


@kernel
def product(a: Array, b: Array) -> Array:
    """a @ b. Zeros in `a` cost nothing."""
    out = np.zeros((len(a), b.shape[1]))
    for i in range(len(a)):
        for j in range(len(b)):
            entry = a[i, j]
            if entry != 0:
                for k in range(b.shape[1]):
                    out[i, k] += entry * b[j, k]
    return out


@kernel
def transposed(matrix: Array) -> Array:
    out = np.empty((matrix.shape[1], len(matrix)))
    for i in range(len(matrix)):
        for j in range(matrix.shape[1]):
            out[j, i] = matrix[i, j]
    return out


@kernel
def combined(a: float, x: Array, b: float, y: Array) -> Array:
    """a x + b y, of two matrices."""
    out = np.empty(x.shape)
    for i in range(len(x)):
        for k in range(x.shape[1]):
            out[i, k] = a * x[i, k] + b * y[i, k]
    return out


@kernel
def rescaled(matrix: Array, sd: Array, factor: float) -> Array:
    """factor · diag(sd) matrix diag(sd)."""
    out = np.empty(matrix.shape)
    for i in range(len(sd)):
        for j in range(len(sd)):
            out[i, j] = factor * sd[i] * matrix[i, j] * sd[j]
    return out


@kernel
def scatter(rows: Array, weight: Array) -> Array:
    """rows diag(weight) rows'."""
    out, weighted = np.empty((len(rows), len(rows))), np.empty(len(weight))
    for i in range(len(rows)):
        for k in range(len(weight)):
            weighted[k] = weight[k] * rows[i, k]
        for j in range(i + 1):
            out[i, j] = out[j, i] = dot(weighted, rows[j])
    return out


@kernel
def column_dots(x: Array, y: Array) -> Array:
    out = np.zeros(x.shape[1])
    for i in range(len(x)):
        for k in range(x.shape[1]):
            out[k] += x[i, k] * y[i, k]
    return out


@kernel
def assign(target: Array, source: Array) -> None:
    """target[:] = source, which Numba takes seconds to compile."""
    flat, values = target.ravel(), source.ravel()
    for i in range(len(flat)):
        flat[i] = values[i]


@kernel
def cholesky(matrix: Array) -> Array:
    """The lower factor. It holds NaN if the matrix is not positive definite."""
    root = np.zeros(matrix.shape)
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for p in range(j):
                rest -= root[i, p] * root[j, p]
            root[i, j] = math.sqrt(rest) if i == j else rest / root[j, j]
    return root


@kernel
def log_det(root: Array) -> float:
    """Of root root'."""
    total = 0.0
    for i in range(len(root)):
        total += 2 * math.log(root[i, i])
    return total


@kernel
def solve_lower(root: Array, x: Array) -> Array:
    """root⁻¹ x."""
    out = np.empty(len(x))
    for i in range(len(x)):
        rest = x[i]
        for p in range(i):
            rest -= root[i, p] * out[p]
        out[i] = rest / root[i, i]
    return out


@kernel
def solve_upper(root: Array, x: Array) -> Array:
    """(root')⁻¹ x."""
    out = x.copy()
    for i in range(len(x) - 1, -1, -1):
        out[i] = value = out[i] / root[i, i]
        for p in range(i):
            out[p] -= root[i, p] * value
    return out


@kernel
def lower_inverse(root: Array) -> Array:
    out = np.zeros(root.shape)
    for i in range(len(root)):
        out[i, i] = 1 / root[i, i]
        for p in range(i):
            factor = root[i, p] * out[i, i]
            for j in range(p + 1):
                out[i, j] -= factor * out[p, j]
    return out


@kernel
def inverse(matrix: Array) -> Array:
    """Of a positive definite matrix."""
    half = lower_inverse(cholesky(matrix))
    return product(transposed(half), half)
