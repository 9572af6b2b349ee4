"""Few metrics that do the work of many, by forward selection. Metric 0 is the north star."""

from dataclasses import dataclass

import numpy as np

from proxyrank.archive import Array
from proxyrank.decisions import weights as weighting

# A launch programme's return is about proportional to quality, so this keeps 95% of it.
ABOUT_AS_GOOD = 0.95
# Nobody explains a composite of more metrics than this, so the table of steps ends here.
MOST_STEPS = 20


@dataclass(frozen=True)
class Step:
    """A metric, and the quality of the best composite of it and those that came before it."""

    metric: str
    quality: float


def forward_order(sigma: Array, omega: Array, count: int, *, nonnegative: bool) -> list[int]:
    """Up to `count` candidates, each the one that most raises the quality of those before it."""
    left = sigma + omega  # the covariance that the chosen readings leave unexplained
    left[0], left[:, 0] = sigma[0], sigma[:, 0]
    left /= np.sqrt(np.outer(np.diag(left), np.diag(left)))
    order: list[int] = []
    for _ in range(min(count, len(left) - 1)):
        variance = np.diag(left)[1:]
        merit = left[0, 1:] / np.sqrt(np.where(variance > 1e-10, variance, np.inf))
        merit = merit if nonnegative else np.abs(merit)
        if merit.max() <= 0:
            break
        order.append(best := int(merit.argmax()))
        left -= np.outer(left[best + 1], left[best + 1]) / variance[best]
    return order


def among(matrices: Array, candidates: list[int]) -> Array:
    """The rows and columns of the north star and some candidates."""
    kept = np.r_[0, np.add(candidates, 1)]
    return matrices[..., kept[:, None], kept]


def best_quality(draws: Array, omega: Array, *, nonnegative: bool) -> float:
    """The posterior mean quality of the best weights, from draws of Σ."""
    weight = weighting.best_weights(draws.mean(0), omega, nonnegative=nonnegative)
    return float(weighting.quality(weight, draws, omega).mean())


def shares(weight: Array, sigma: Array) -> Array:
    """w_j Σ_jy / w'Σ_xy: each metric's part in the composite's covariance with the north star.

    This is Pratt's measure. It is negative for a metric that serves to cancel others' noise.
    """
    parts = weight * sigma[0, 1:]
    return parts / parts.sum() + 0.0
