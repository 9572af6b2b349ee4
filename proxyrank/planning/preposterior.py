"""The posterior as it would be after more data, without refitting.

A draw of Σ is taken as the truth, and new experiments give a normal estimate of its moments, with
their Fisher information. Today's posterior is taken as a mixture of normals, in strata of the
north star's true-effect variance, which decides what can be learned, and of the first principal
component of the ρ. Each is then updated in closed form (a Gaussian sum filter), for atanh ρ of
every candidate.

Part of atanh ρ is not linear in the moments. When a share φ of the linear part's variance has been
learned, φ² of that residual's is taken as learned too, as holds for a quadratic term.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from proxyrank import models
from proxyrank.archive import Array
from proxyrank.planning.design import moments
from proxyrank.sim.generator import stream

# A stratum's covariance needs several draws for each moment.
MOST_CUTS, DRAWS_PER_MOMENT = 4, 6

# So many give a probability a Monte Carlo error of about 0.01.
FUTURES = 2000


class Stratum(NamedTuple):
    """Some draws of Σ as a normal distribution, and the futures in which one of them is true."""

    sigma: Array  # their mean
    tail_df: float
    moment_covariance: Array  # (moment, moment)
    cross: Array  # (moment, target): the covariance with each atanh ρ
    mean: Array  # (target,)
    variance: Array  # (target,)
    residual_variance: Array  # (target,), about the regression on the moments
    truth: Array  # (future, moment)
    noise: Array  # (future, moment), standard normal
    residual: Array  # (future, target)
    residual_noise: Array  # (future, target): the residual of another draw
    regret: Array  # (future, candidate): the best ρ less each candidate's
    weight: Array  # (future,): how likely it is, given a link


class Outlook(NamedTuple):
    """What more data would bring, if there is a link."""

    p_can_rank: float
    loss: float  # the best ρ less that of the leader then


class Preposterior(NamedTuple):
    """The targets are the base metrics, which the verdict reads, and then the candidates."""

    strata: list[Stratum]
    least_z: float

    @classmethod
    def of(
        cls, sigma: Array, linked: Array, tail_df: Array, weights: Array, least_z: float, seed: int
    ) -> Self:
        """From draws of Σ, their weights given a link, and the candidates' on the base metrics."""
        rng, observed = stream(seed, "futures"), moments(sigma)
        base = sigma.shape[-1] - 1
        rho = models.correlations(sigma, np.vstack([np.eye(base), weights]))
        target = np.arctanh(rho.clip(-1 + 1e-12, 1 - 1e-12))
        regret = rho[:, base:].max(1, keepdims=True) - rho[:, base:]
        cuts = int(
            np.clip(np.sqrt(len(sigma) / DRAWS_PER_MOMENT / observed.shape[1]), 1, MOST_CUTS)
        )

        def stratum(rows: Array) -> Stratum:
            centred, mean = observed[rows] - observed[rows].mean(0), target[rows].mean(0)
            standard = centred / centred.std(0)
            residual = target[rows] - mean
            residual -= standard @ np.linalg.lstsq(standard, residual)[0]
            true = np.resize(rng.permutation(len(rows)), FUTURES // cuts**2)
            return Stratum(
                sigma=sigma[rows].mean(0),
                tail_df=float(np.median(tail_df[rows])),
                moment_covariance=centred.T @ centred / len(rows),
                cross=centred.T @ target[rows] / len(rows),
                mean=mean,
                variance=target[rows].var(0),
                residual_variance=residual.var(0),
                truth=observed[rows[true]],
                noise=rng.standard_normal(centred[true].shape),
                residual=residual[true],
                residual_noise=rng.choice(residual, len(true)),
                regret=regret[rows[true]],
                weight=linked[rows[true]],
            )

        def cut(rows: Array, key: Array) -> list[Array]:
            return np.array_split(rows[np.argsort(key[rows])], cuts)

        component = np.linalg.svd(target[:, :base], full_matrices=False)[0][:, 0]
        by_variance = cut(np.arange(len(sigma)), sigma[:, 0, 0])
        return cls(
            [stratum(rows) for part in by_variance for rows in cut(part, component)], least_z
        )

    def outlook(self, information: Sequence[Array]) -> Outlook:
        """After data that hold this information on the moments, if each stratum is the true one."""
        found = [self._outlook(*pair) for pair in zip(self.strata, information, strict=True)]
        weight = np.concatenate([part.weight for part in self.strata])
        return Outlook(*np.average(np.concatenate(found, 1), 1, weight).tolist())

    def _outlook(self, true: Stratum, information: Array) -> Array:
        """Whether each future ranks, and its loss."""
        # The data are root' · moments + standard normal noise.
        sd = np.sqrt(np.diag(true.moment_covariance))
        values, vectors = np.linalg.eigh(information * np.outer(sd, sd))
        root = (vectors * np.sqrt(values.clip(0)) @ vectors.T) / sd[:, None]
        data = true.truth @ root + true.noise

        log_weight, means, variances, shares = [], [], [], []
        for part in self.strata:
            total = root.T @ part.moment_covariance @ root + np.eye(len(root))
            whiten = np.linalg.inv(np.linalg.cholesky(total))
            surprise = (data - moments(part.sigma) @ root) @ whiten.T
            gain = whiten @ root.T @ part.cross
            log_weight.append(np.log(np.diag(whiten)).sum() - np.vecdot(surprise, surprise) / 2)
            learned = (gain**2).sum(0)
            share = np.minimum(learned / (part.variance - part.residual_variance), 1) ** 2
            residual = share * true.residual + np.sqrt(share * (1 - share)) * true.residual_noise
            means.append(part.mean + surprise @ gain + residual)
            shares.append(share)
            variances.append(part.variance - learned - share * part.residual_variance)
        weight, base = softmax(log_weight, 0), len(true.sigma) - 1
        mean = (weight[..., None] * means).sum(0)
        scatter = (np.array(means)[..., :base] - mean[:, :base]) ** 2
        # What the strata disagree on is not linear in the moments, and is learned likewise.
        at = next(at for at, part in enumerate(self.strata) if part is true)
        scatter *= 1 - shares[at][:base]
        mean += shares[at] * (means[at] - mean)
        variance = (weight[..., None] * (scatter + np.array(variances)[:, None, :base])).sum(0)
        ranks = (mean[:, :base] ** 2 >= self.least_z**2 * variance).any(1)
        leader = mean[:, base:].argmax(1)
        return np.array([ranks, true.regret[np.arange(len(leader)), leader]])
