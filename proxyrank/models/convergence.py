"""Whether a run of chains can be trusted: R-hat, effective sample size and divergences."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats

from proxyrank.archive import Array

MAX_RHAT = 1.01
MIN_ESS = 400


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


class Convergence(NamedTuple):
    """The worst rank-normalized R-hat and bulk effective sample size, and the divergences."""

    rhat: float
    ess: float
    divergences: int

    @property
    def mixed(self) -> bool:
        return self.rhat <= MAX_RHAT and self.ess >= MIN_ESS

    @property
    def problems(self) -> list[str]:
        """Each check that failed, with its remedy."""
        longer = "Run longer: raise `draws`."
        checks = {
            f"The chains disagree: R-hat is {self.rhat:.3f}, above {MAX_RHAT}. {longer}": (
                self.rhat <= MAX_RHAT
            ),
            f"The effective sample size is {self.ess:.0f}, below {MIN_ESS}. {longer}": (
                self.ess >= MIN_ESS
            ),
            f"{self.divergences} of the sampler's transitions diverged, so it may have missed "
            "part of the posterior. Take smaller steps: raise `target_accept`.": (
                self.divergences == 0
            ),
        }
        return [message for message, passed in checks.items() if not passed]


def has_mixed(draws: Array) -> bool:
    """Whether draws pass `convergence`, and first the plain split R-hat, which is far quicker."""
    halves = np.concatenate(np.split(draws[:, draws.shape[1] % 2 :], 2, axis=1))
    between, within = halves.mean(1).var(0, ddof=1), halves.var(1, ddof=1).mean(0)
    apart = between > (MAX_RHAT**2 - 1 + 1 / halves.shape[1]) * within
    return not apart.any() and convergence([draws]).mixed


def convergence(variables: Iterable[Array], diverging: Array | None = None) -> Convergence:
    """Judge draws (chain, draw, ...). A quantity that is undefined, and so NaN, takes no part."""
    columns = np.concatenate([v.reshape(*v.shape[:2], -1) for v in variables], axis=-1)
    draws = np.moveaxis(columns, -1, 0)[~np.isnan(columns).all((0, 1))]
    with np.errstate(divide="ignore", invalid="ignore"):  # a stuck chain has no variance
        rhat, ess = array_stats.rhat(draws), array_stats.ess(draws)
    worst_rhat = np.nan_to_num(rhat, nan=np.inf).max()
    divergences = 0 if diverging is None else int(diverging.sum())
    return Convergence(float(worst_rhat), float(np.nan_to_num(ess).min()), divergences)
