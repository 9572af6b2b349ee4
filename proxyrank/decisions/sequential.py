"""Bayes factors that may be looked at after every observation.

Under the null, r_k = x_k'θ + ε_k, with ε_k ~ N(0, 1) and θ ~ N(0, C): θ is the error of what was
estimated beforehand. An alternative adds γ a_k, with γ normal. Its Bayes factor is a martingale
under the null, and so is any weighted mean of such factors. By Ville's inequality, the chance that
one ever reaches 1 / α is at most α.
"""

import numpy as np

from proxyrank.archive import Array

# A change may begin at the first observation, or at later ones at least this far apart.
START_GAP = 12


def starts(count: int) -> tuple[Array, Array]:
    """Masks (observation, start) of what follows each start, and the starts' prior weights.

    The last start lies beyond the data and holds the remaining weight, so that later observations
    change no earlier result.
    """
    firsts = [0]
    while firsts[-1] < count:
        firsts.append(firsts[-1] + max(START_GAP, firsts[-1] // 8))
    place = np.arange(1.0, len(firsts) + 1)
    return np.arange(count)[:, None] >= firsts, -np.diff(1 / place, append=0)


def log_bayes_factors(
    residual: Array,
    design: Array,
    uncertainty: Array,
    regressors: Array,
    prior_mean: Array | float,
    prior_sd: Array | float,
) -> Array:
    """Each alternative's log Bayes factor after each observation, (observation, ..., alternative).

    Args:
        residual: r, (observation, ...).
        design, uncertainty: x, (observation, ..., coefficient), and C.
        regressors: a, (observation, ..., alternative).
        prior_mean, prior_sd: Of each alternative's γ.
    """
    white = innovations(np.concatenate([residual[..., None], regressors], -1), design, uncertainty)
    r, a = white[..., :1], white[..., 1:]
    precision = np.cumsum(a**2, 0) + 1 / prior_sd**2
    pull = np.cumsum(a * r, 0) + prior_mean / prior_sd**2
    return (
        pull**2 / precision - (prior_mean / prior_sd) ** 2 - np.log(precision * prior_sd**2)
    ) / 2


def innovations(columns: Array, design: Array, uncertainty: Array) -> Array:
    """L⁻¹ columns, where LL' = I + XCX', by the Kalman filter: one observation at a time."""
    found = np.empty(columns.shape)
    theta = np.zeros((*design.shape[1:], columns.shape[-1]))
    for k, x in enumerate(design):
        spread = np.matvec(uncertainty, x)
        sd = np.sqrt(1 + np.vecdot(x, spread))[..., None]
        found[k] = (columns[k] - np.vecmat(x, theta)) / sd
        gain = (spread / sd)[..., None]
        theta += gain * found[k][..., None, :]
        uncertainty = uncertainty - gain * gain.mT
    return found
