"""The sampling-error correlation of an early cumulative reading with the final one.

With n units of standard deviation s early, and N of S in the end, it is

    c = √(n / N) · min(s / S, S / s)

if a unit's value never changes, or grows by independent steps. Without counts, that is the ratio of
the standard errors. Units with habits make it higher, so it is taken as c^κ, with κ fitted to the
table. Left too low, it would pass shared noise off as a link.
"""

import numpy as np

from proxyrank.archive import Array
from proxyrank.io.repeated import Reading

# The values of log κ. Its prior peaks at 0 and is wider below, since habits are the rule.
LOG_KAPPA = np.linspace(-6, 2.5, 171)
PRIOR_SD = np.where(LOG_KAPPA < 0, 1.5, 0.5)

# c is at most this power of the share of days elapsed, so that κ has something to work on where
# neither counts nor spreads change. Units that enter steadily give a power of 1 / 2 or more.
LEAST_POWER = 1 / 8

# κ is fitted where the final z-score is below this, so that true effects have little say.
QUIET = 2.0

# The degrees of freedom of the fit's errors: some tests have an early effect that fades.
TAIL_DF = 8

MOST_CORRELATION = 0.998


def error_correlation(early: Reading, final: Reading) -> Array:
    """For each comparison. NaN where either reading is missing."""
    shared = np.sqrt(np.fmin(early.units / final.units, 1))
    spread = np.sqrt(early.variance / final.variance) * shared
    elapsed = np.clip(early.day / np.maximum(final.day, 1e-9), 1e-3, 1)
    formula = np.minimum(shared * np.minimum(spread, 1 / spread), elapsed**LEAST_POWER)
    each = np.minimum(formula ** np.exp(LOG_KAPPA)[:, None], MOST_CORRELATION)
    return np.asarray(each[_log_posterior(each, early, final).argmax()])


def _log_posterior(correlation: Array, early: Reading, final: Reading) -> Array:
    """Given the final z-score z, the early one has mean c z and variance 1 - c².

    That holds for any true effect that keeps pace with the data. One that does not adds variance,
    so the variance may be larger by a common factor, whose prior falls as its square.
    """
    x, z = (reading.effect / np.sqrt(reading.variance) for reading in (early, final))
    quiet = np.isfinite(x) & (np.abs(z) < QUIET)
    c = correlation[:, quiet]
    factor = np.geomspace(1, 16, 33)[:, None]
    variance = factor[..., None] * (1 - c**2) * (TAIL_DF - 2) / TAIL_DF
    squares = (x[quiet] - c * z[quiet]) ** 2 / variance
    likelihood = -(np.log(variance) + (TAIL_DF + 1) * np.log1p(squares / TAIL_DF)).sum(-1) / 2
    return np.asarray((likelihood - 2 * np.log(factor)).max(0) - (LOG_KAPPA / PRIOR_SD) ** 2 / 2)
