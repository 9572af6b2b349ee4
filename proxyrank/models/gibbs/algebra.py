"""Linear algebra on small matrices. At these sizes LAPACK spends most of its time being called.

The longest loops take four terms at a time, which saves passes over memory.
"""

import math

import numpy as np

from proxyrank.models.gibbs.compiling import Array, kernel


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
        total = 0.0
        for j in range(len(x)):
            total += matrix[i, j] * x[j]
        out[i] = total
    return out


@kernel
def product(a: Array, b: Array) -> Array:
    """a @ b. Zeros at either end of a row of `a` cost nothing."""
    out = np.zeros((len(a), b.shape[1]))
    for i in range(len(a)):
        first, end = 0, len(b)
        while end and a[i, end - 1] == 0:
            end -= 1
        while first < end and a[i, first] == 0:
            first += 1
        for j in range(first, end - 3, 4):
            p, q, r, s = a[i, j], a[i, j + 1], a[i, j + 2], a[i, j + 3]
            for k in range(b.shape[1]):
                out[i, k] += p * b[j, k] + q * b[j + 1, k] + r * b[j + 2, k] + s * b[j + 3, k]
        for j in range(end - (end - first) % 4, end):
            p = a[i, j]
            for k in range(b.shape[1]):
                out[i, k] += p * b[j, k]
    return out


@kernel
def sum_of_logs(x: Array) -> float:
    """A logarithm is slow, so one is taken of each four values' product."""
    total = 0.0
    for k in range(0, len(x) - 3, 4):
        total += math.log(x[k] * x[k + 1] * x[k + 2] * x[k + 3])
    for k in range(len(x) - len(x) % 4, len(x)):
        total += math.log(x[k])
    return total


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
        for j in range(0, i - 2, 4):
            p, q, r, s = 0.0, 0.0, 0.0, 0.0
            for k in range(len(weight)):
                p, q = p + weighted[k] * rows[j, k], q + weighted[k] * rows[j + 1, k]
                r, s = r + weighted[k] * rows[j + 2, k], s + weighted[k] * rows[j + 3, k]
            out[i, j], out[i, j + 1], out[i, j + 2], out[i, j + 3] = p, q, r, s
        for j in range(i + 1 - (i + 1) % 4, i + 1):
            out[i, j] = dot(weighted, rows[j])
        for j in range(i):
            out[j, i] = out[i, j]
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
    diagonal = np.empty(len(root))
    for i in range(len(root)):
        diagonal[i] = root[i, i]
    return 2 * sum_of_logs(diagonal)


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
