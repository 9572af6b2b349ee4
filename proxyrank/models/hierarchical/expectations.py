"""What the sampling errors lead the model to expect of the true effects.

These functions take NumPy or JAX arrays, with any leading axes, so that the NumPyro model and its
Gibbs sampler share them.
"""

from typing import Any

import numpy as np

from proxyrank.archive import Array
from proxyrank.archive.sampling_errors import outer
from proxyrank.models.priors import Priors

# Keeps a high power of a nearly singular matrix invertible.
RIDGE = 1e-3


def expected_correlation(errors: Any, power: Any) -> Any:
    """R to a power, as a correlation matrix. `errors` is the eigendecomposition of R.

    A power of 0 gives the identity, 1 gives R, and more gives R's pattern with stronger ties. Real
    effects are often tied more strongly than their errors, which each metric's own noise dilutes.
    """
    xp = power.__array_namespace__()
    values, vectors = errors
    matrix = (vectors * values[..., None, :] ** power[..., None, None]) @ vectors.mT
    matrix = matrix / outer(xp.sqrt(xp.linalg.diagonal(matrix)))
    return (1 - RIDGE) * matrix + RIDGE * np.eye(values.shape[-1])


def slope_prior(expected: Any, weight: Any, priors: Priors) -> tuple[Array, Array]:
    """The mean and covariance of the north star's standardised slopes on the candidates.

    With `slope_mean` 1 and `slope_sd` 0 they are those of an inverse Wishart prior about
    `expected`, worth `weight` experiments.
    """
    centre, inverse, trust = slope_pattern(expected, priors)
    gain = (1 + centre.shape[-1] / weight)[..., None]
    return gain**0.5 * centre, inverse / weight[..., None, None] + gain[..., None] * trust


def slope_pattern(expected: Any, priors: Priors) -> tuple[Array, Array, Array]:
    """The parts of `slope_prior` that the weight only scales.

    The last lets the north star's row follow its sampling-error correlations more or less closely
    than the other rows do, or reverse them: as a whole, and in the differences between candidates.
    """
    xp = expected.__array_namespace__()
    row, inverse = expected[..., 0, 1:], xp.linalg.inv(expected[..., 1:, 1:])
    whole = (inverse @ row[..., None])[..., 0]
    contrast = whole - inverse.sum(-1) * row.mean(-1, keepdims=True)
    residual = xp.sqrt(1 - (whole * row).sum(-1))[..., None]
    trust = priors.slope_sd**2 * (outer(whole / residual) + outer(contrast / residual) / 3)
    return priors.slope_mean * whole / residual, inverse, trust
