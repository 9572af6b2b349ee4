"""Draws and Metropolis-Hastings steps that know nothing of the model."""

import math

import numpy as np

from proxyrank.models.gibbs.algebra import cholesky, lower_inverse, product, transposed
from proxyrank.models.gibbs.compiling import Array, kernel
from proxyrank.models.gibbs.streams import Stream, chi_square, normal, uniform
from proxyrank.models.priors import LogNormal

# The points that one step compares, the present one included.
PROPOSALS = 3


@kernel
def log_prior(prior: LogNormal, value: float) -> float:
    """The log density of the value's logarithm, up to a constant."""
    z = (math.log(value) - prior.loc) / prior.scale
    return -z * z / 2


@kernel
def normals(rng: Stream, sd: Array, rows: int) -> Array:
    """(rows, len(sd)) independent draws."""
    out = np.empty((rows, len(sd)))
    for i in range(rows):
        for k in range(len(sd)):
            out[i, k] = sd[k] * normal(rng)
    return out


@kernel
def relaxed(rng: Stream, present: float, keep: float) -> float:
    """A standard normal draw whose correlation with the present one is `keep`."""
    return keep * present + math.sqrt(1 - keep * keep) * normal(rng)


@kernel
def accept(rng: Stream, log_ratio: float) -> bool:
    """Metropolis's rule. NaN is refused."""
    return math.log(uniform(rng)) < log_ratio


@kernel
def step_for(experiments: int) -> float:
    """The step in the logarithm of a scale that all experiments tell of. It is tuned for speed."""
    return min(0.25, 4 / math.sqrt(experiments))


@kernel
def proposals(rng: Stream, value: float, step: float) -> Array:
    """A positive value, then others near it.

    All lie about one hidden centre, on the log scale, and so are exchangeable. A Metropolis step
    from one to another therefore needs no correction (Tjelmeland 2004).
    """
    out, centre = np.empty(PROPOSALS), normal(rng)
    for p in range(PROPOSALS):
        out[p] = value * math.exp(step * (centre + normal(rng))) if p else value
    return out


@kernel
def inverse_wishart(
    rng: Stream, df: float, root: Array, present: Array, present_root: Array, keep: float
) -> Array:
    """By Bartlett's decomposition, with its normals overrelaxed from those of the present draw.

    `root` and `present_root` are Cholesky factors of the new and the present scale matrices.
    """
    half = product(lower_inverse(cholesky(present)), present_root)
    bartlett = cholesky(product(transposed(half), half))
    for i in range(len(root)):
        bartlett[i, i] = math.sqrt(chi_square(rng, df - i))
        for j in range(i):
            bartlett[i, j] = relaxed(rng, bartlett[i, j], keep)
    half = product(lower_inverse(bartlett), transposed(root))
    return product(transposed(half), half)
