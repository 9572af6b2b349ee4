"""Whether a run of chains can be trusted: R-hat, effective sample size and divergences.

The first two are those of Vehtari and others (2021), as in ArviZ. They are worked out here for all
quantities at once, because importing ArviZ and calling it on each took longer than most fits.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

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


def convergence(variables: Iterable[Array], diverging: Array | None = None) -> Convergence:
    """Judge draws (chain, draw, ...). A quantity that is undefined, and so NaN, takes no part."""
    columns = np.concatenate([v.reshape(*v.shape[:2], -1) for v in variables], axis=-1)
    draws = np.moveaxis(columns, -1, 0)[~np.isnan(columns).all((0, 1))]
    half = draws.shape[-1] // 2
    halves = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    bulk = _normal_scores(halves)
    tails = _normal_scores(np.abs(halves - np.median(halves, (1, 2), keepdims=True)))
    rhat = np.sqrt(max((total / within).max() for within, total in map(_variances, (bulk, tails))))
    divergences = 0 if diverging is None else int(diverging.sum())
    return Convergence(float(rhat), float(_effective_size(bulk).min()), divergences)


def _normal_scores(draws: Array) -> Array:
    """Of (quantity, chain, draw). Ties are ranked in order, so that a stuck chain stands out."""
    flat = draws.reshape(len(draws), -1)
    scores, count = np.empty(flat.shape), flat.shape[1]
    quantiles = ndtri((np.arange(count) + 5 / 8) / (count + 1 / 4))
    np.put_along_axis(scores, flat.argsort(kind="stable"), quantiles, 1)
    return scores.reshape(draws.shape)


def _variances(draws: Array) -> tuple[Array, Array]:
    """The variance within chains, and an estimate of the posterior's."""
    between = draws.mean(-1).var(-1, ddof=1)
    return draws.var(-1, ddof=1).mean(-1), draws.var(-1).mean(-1) + between


def _effective_size(draws: Array) -> Array:
    """Autocorrelations are summed in pairs while those are positive and falling (Geyer 1992)."""
    (within, total), (chains, length) = _variances(draws), draws.shape[1:]
    spectrum = np.abs(np.fft.rfft(draws - draws.mean(-1, keepdims=True), 2 * length)) ** 2
    covariance = np.fft.irfft(spectrum.mean(1))[:, : length - length % 2] / length
    correlation = 1 - (within[:, None] - covariance) / total[:, None]
    correlation[:, 0] = 1
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], 1).clip(0)
    count = chains * length
    return np.asarray(count / np.maximum(2 * pairs.sum(1) - 1, 1 / np.log10(count)))
