"""Draws and Metropolis-Hastings steps that know nothing of the model."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from proxyrank.archive import Array
from proxyrank.models.priors import LogNormal

# Points weighed in one step. On small matrices, four cost about as much as one.
PROPOSALS = 4


def log_prior(prior: LogNormal, value: Array) -> Array:
    """The log density of the value's logarithm, up to a constant."""
    return -0.5 * ((np.log(value) - prior.loc) / prior.scale) ** 2


def log_det(matrix: Array) -> Array:
    return np.linalg.slogdet(matrix)[1]


def solve(matrix: Array, vector: Array) -> Array:
    return np.linalg.solve(matrix, vector[..., None])[..., 0]


def log_normal(value: Array, mean: Array, precision: Array) -> Array:
    """The log density, up to a constant."""
    miss = value - mean
    return (log_det(precision) - np.vecdot(miss, np.matvec(precision, miss))) / 2


def normal_from_precision(rng: Generator, mean: Array, precision: Array) -> Array:
    return mean + solve(np.linalg.cholesky(precision).mT, rng.standard_normal(mean.shape))


def relaxed(present: Array, fresh: Array, keep: float) -> Array:
    """A draw with the same centred normal distribution as these two, correlated with the first."""
    return keep * present + (1 - keep**2) ** 0.5 * fresh


def inverse_wishart(
    rng: Generator, df: Array, matrix: Array, present: Array, present_matrix: Array, keep: float
) -> Array:
    """By Bartlett's decomposition, with its normals overrelaxed from those of the present draw."""
    size, root = matrix.shape[-1], np.linalg.cholesky(present_matrix)
    bartlett = np.linalg.cholesky(root.mT @ np.linalg.solve(present, root))
    bartlett = relaxed(bartlett, rng.standard_normal(matrix.shape), keep) * np.tri(size, k=-1)
    np.einsum("cii->ci", bartlett)[:] = np.sqrt(rng.chisquare(df[:, None] - np.arange(size)))
    drawn = np.linalg.solve(bartlett, np.linalg.cholesky(matrix).mT)
    return drawn.mT @ drawn


def proposals(rng: Generator, values: list[Array], steps: list[float]) -> Array:
    """Positive values and others near them, (value, proposal, chain). The first is the present.

    All lie about one hidden centre, on the log scale, and so are exchangeable. Choosing among them
    in proportion to a density then leaves that density invariant (Tjelmeland 2004).
    """
    walk = rng.standard_normal((len(values), PROPOSALS, len(values[0])))
    walk = (walk - walk[:, :1]) * np.reshape(steps, (-1, 1, 1))
    return np.array(values)[:, None] * np.exp(walk)


def choose(rng: Generator, log_density: Array) -> tuple[Array, Array]:
    """An index that picks one proposal for each chain, from densities (proposal, chain)."""
    chosen = (log_density + rng.gumbel(size=log_density.shape)).argmax(0)
    return chosen, np.arange(len(chosen))


def accept(rng: Generator, log_ratio: Array) -> Array:
    return -rng.standard_exponential(log_ratio.shape) < log_ratio


class Regression(NamedTuple):
    """A normal linear regression with known variances, and its coefficients' posterior."""

    log_evidence: Array
    mean: Array
    precision: Array

    @classmethod
    def of(
        cls, design: Array, response: Array, weight: Array, prior_mean: Array, prior: Array
    ) -> "Regression":
        """`weight` is each response's precision, and `prior` the coefficients'."""
        residual = response - np.matvec(design, prior_mean)
        precision = prior + (design.mT * weight[..., None, :]) @ design
        score = np.vecmat(weight * residual, design)
        shift = solve(precision, score)
        fit = np.vecdot(weight, residual**2) - np.vecdot(score, shift)
        volume = np.log(weight).sum(-1) + log_det(prior) - log_det(precision)
        return cls((volume - fit) / 2, prior_mean + shift, precision)

    def redraw(self, rng: Generator, at: tuple[Array, Array], present: Array, keep: float) -> Array:
        """Coefficients under the chosen proposals, overrelaxed from those under the first."""
        normal = np.vecmat(present - self.mean[0], np.linalg.cholesky(self.precision[0]))
        normal = relaxed(normal, rng.standard_normal(normal.shape), keep)
        return self.mean[at] + solve(np.linalg.cholesky(self.precision[at]).mT, normal)


def scales_step(
    rng: Generator, scales: Array, power: Array, quadratic: Array, linear: Array, prior: LogNormal
) -> Array:
    """Update d > 0, whose density is Π d^power exp(linear'd - d'quadratic d / 2) times its prior.

    The proposal is the normal that one step of Newton's method gives (Gamerman 1997).
    """

    step = min(1, rng.exponential())  # far from the mode, only a short step is accepted

    def newton(d: Array) -> tuple[Array, Array, Array]:
        """The log density, and the mean and precision of the proposal from d."""
        pull = linear - np.matvec(quadratic, d)
        density = (power - 1) * np.log(d) + log_prior(prior, d) + d * (linear + pull) / 2
        gradient = (power - 1 - (np.log(d) - prior.loc) / prior.scale**2) / d + pull
        precision = quadratic + (power / d**2)[..., None] * np.eye(d.shape[-1])
        ahead = d + step * solve(precision, gradient)
        return density.sum(-1), ahead, precision / (step * (2 - step))

    here, *forth = newton(scales)
    proposed = normal_from_precision(rng, *forth)
    there, *back = newton(np.abs(proposed))
    log_ratio = there + log_normal(scales, *back) - here - log_normal(proposed, *forth)
    return np.where(((proposed > 0).all(-1) & accept(rng, log_ratio))[:, None], proposed, scales)


def correlation_step(
    rng: Generator, matrix: Array, scatter: Array, count: int, concentration: float, step: float
) -> tuple[Array, Array]:
    """Update a correlation matrix P with an LKJ prior, given the scatter of `count` N(0, P) rows.

    This is the Langevin algorithm in the Fisher metric (Girolami and Calderhead 2011), kept to
    matrices with a unit diagonal. `step` lies in (0, 1]. Returns P, and which chains moved.
    """
    size, power = matrix.shape[-1], count - 2 * (concentration - 1)
    variance = 2 * step * (2 - step) / count

    def level(p: Array, change: Array) -> Array:
        """The nearest change in the metric at p that leaves the diagonal alone."""
        return change - p * solve(p * p, np.linalg.diagonal(change))[:, None] @ p

    def drifted(p: Array) -> Array:
        return p + level(p, step * (scatter - (power - size) * p) / count)

    def log_flow(p: Array, to: Array) -> Array:
        """The density at p, times that of proposing `to` from there."""
        inverse = np.linalg.inv(p)
        miss = inverse @ (to - drifted(p))
        spent = (inverse * scatter + miss * miss.mT / variance).sum((-2, -1))
        return (log_det(p * p) - (power + size + 1) * log_det(p) - spent) / 2

    root, normal = np.linalg.cholesky(matrix), rng.standard_normal(matrix.shape)
    noise = root @ (normal + normal.mT) @ root.mT * np.sqrt(variance) / 2
    proposed = drifted(matrix) + level(matrix, noise)
    valid = np.linalg.eigvalsh(proposed)[:, 0] > 1e-6
    proposed = np.where(valid[:, None, None], (proposed + proposed.mT) / 2, matrix)
    moved = valid & accept(rng, log_flow(proposed, matrix) - log_flow(matrix, proposed))
    return np.where(moved[:, None, None], proposed, matrix), moved
