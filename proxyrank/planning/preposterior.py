"""The posterior as it would be after more data, without refitting.

A draw of Σ is taken as the truth, and new experiments give a normal estimate of its moments, with
their Fisher information. Today's posterior is taken as a mixture of normals, one for each stratum
of the north star's true-effect variance, since how large that is decides what can be learned. Each
is then updated in closed form (a Gaussian sum filter), for atanh ρ of every candidate.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from proxyrank import models
from proxyrank.archive import Array
from proxyrank.planning.design import moments
from proxyrank.planning.no_link import unlinked
from proxyrank.sim.generator import stream

# A stratum's covariance needs several draws for each moment.
MOST_STRATA, DRAWS_PER_MOMENT = 8, 6

# Futures simulated with a link, and without. A probability's Monte Carlo error is about 0.01.
FUTURES = 2000, 400


class Stratum(NamedTuple):
    """Some draws of Σ as a normal distribution, and the futures in which one of them is true."""

    sigma: Array  # their mean
    tail_df: float
    moment_covariance: Array  # (moment, moment)
    cross: Array  # (moment, target): the covariance with each atanh ρ
    mean: Array  # (target,)
    variance: Array  # (target,)
    truth: Array  # (future, moment); those with a link come first
    noise: Array  # (future, moment), standard normal
    regret: Array  # (future with a link, candidate): the best ρ less each candidate's


class Outlook(NamedTuple):
    """What more data would bring."""

    p_can_rank: float  # if there is a link
    p_false_rank: float  # if there is none
    loss: float  # if there is a link: the best ρ less that of the leader then


class Preposterior(NamedTuple):
    """The targets are the base metrics, which the verdict reads, and then the candidates."""

    strata: list[Stratum]
    least_z: float

    @classmethod
    def of(cls, sigma: Array, tail_df: Array, weights: Array, least_z: float, seed: int) -> Self:
        """From draws of Σ, and the candidates' weights on its base metrics."""
        rng, observed = stream(seed, "futures"), moments(sigma)
        base = sigma.shape[-1] - 1
        rho = models.correlations(sigma, np.vstack([np.eye(base), weights]))
        target = np.arctanh(rho.clip(-1 + 1e-12, 1 - 1e-12))
        regret = rho[:, base:].max(1, keepdims=True) - rho[:, base:]
        count = np.clip(len(sigma) // (DRAWS_PER_MOMENT * observed.shape[1]), 1, MOST_STRATA)

        def stratum(rows: Array) -> Stratum:
            linked, null = (np.resize(rng.permutation(rows), n // count) for n in FUTURES)
            truth = np.vstack([observed[linked], moments(unlinked(sigma[null]))])
            centred = observed[rows] - observed[rows].mean(0)
            return Stratum(
                sigma=sigma[rows].mean(0),
                tail_df=float(np.median(tail_df[rows])),
                moment_covariance=centred.T @ centred / len(rows),
                cross=centred.T @ target[rows] / len(rows),
                mean=target[rows].mean(0),
                variance=target[rows].var(0),
                truth=truth,
                noise=rng.standard_normal(truth.shape),
                regret=regret[linked],
            )

        parts = np.array_split(np.argsort(sigma[:, 0, 0]), count)
        return cls([stratum(rows) for rows in parts], least_z)

    def outlook(self, information: Sequence[Array]) -> Outlook:
        """After data that hold this information on the moments, if each stratum is the true one."""
        found = [self._outlook(*pair) for pair in zip(self.strata, information, strict=True)]
        return Outlook(*np.mean(found, 0).tolist())

    def _outlook(self, true: Stratum, information: Array) -> Outlook:
        # The data are root' · moments + standard normal noise.
        sd = np.sqrt(np.diag(true.moment_covariance))
        values, vectors = np.linalg.eigh(information * np.outer(sd, sd))
        root = (vectors * np.sqrt(values.clip(0)) @ vectors.T) / sd[:, None]
        data = true.truth @ root + true.noise

        log_weight, means, variances = [], [], []
        for part in self.strata:
            total = root.T @ part.moment_covariance @ root + np.eye(len(root))
            whiten = np.linalg.inv(np.linalg.cholesky(total))
            surprise = (data - moments(part.sigma) @ root) @ whiten.T
            gain = whiten @ root.T @ part.cross
            log_weight.append(np.log(np.diag(whiten)).sum() - np.vecdot(surprise, surprise) / 2)
            means.append(part.mean + surprise @ gain)
            variances.append(part.variance - (gain**2).sum(0))
        weight, base = softmax(log_weight, 0), len(true.sigma) - 1
        mean = sum(w[:, None] * m for w, m in zip(weight, means, strict=True))
        square = sum(w[:, None] * m[:, :base] ** 2 for w, m in zip(weight, means, strict=True))
        square += weight.T @ np.array(variances)[:, :base]
        first = np.asarray(mean)[:, :base] ** 2
        ranks = (first >= self.least_z**2 * (square - first)).any(1)

        linked = len(true.regret)
        leader = np.asarray(mean)[:linked, base:].argmax(1)
        loss = true.regret[np.arange(linked), leader].mean()
        return Outlook(ranks[:linked].mean(), ranks[linked:].mean(), loss)
