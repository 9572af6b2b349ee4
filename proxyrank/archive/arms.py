"""What the sizes of two arms say about the sampling variance of their difference."""

import numpy as np

from proxyrank.archive.estimates import Array

POOL_BELOW = 30  # an arm with fewer cannot estimate its own variance well enough to call it known


def degrees_of_freedom(treatment_units: Array, control_units: Array, control_share: Array) -> Array:
    """Welch and Satterthwaite's 1 / (s_t² / (n_t - 1) + s_c² / (n_c - 1)).

    s is each arm's share of the variance. Small arms pool their variances, and have n_t + n_c - 2.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        welch = 1 / (
            (1 - control_share) ** 2 / (treatment_units - 1)
            + control_share**2 / (control_units - 1)
        )
    pooled = np.minimum(treatment_units, control_units) < POOL_BELOW
    return np.where(pooled, treatment_units + control_units - 2, welch)
