"""The chance that no candidate's true effects move with the north star's.

The model's prior is continuous, so its posterior gives exactly no link no weight. Here the two are
weighed by a Bayes factor. Under a link, the north star's standardised slopes on the candidates are
independent and normal, and explain a share R² of its variance that is uniform on (0, 1).
"""

import numpy as np
from scipy.special import expit, logit, logsumexp

from proxyrank.archive import Array
from proxyrank.archive.sampling_errors import outer
from proxyrank.models import Priors
from proxyrank.planning.design import Design, precision

R_SQUARED = (np.arange(20) + 0.5) / 20


def unlinked(sigma: Array) -> Array:
    """Σ without the north star's covariances."""
    candidate = np.arange(sigma.shape[-1]) > 0
    return np.asarray(sigma * (candidate == candidate[:, None]))


def link_weights(sigma: Array, priors: Priors) -> Array:
    """Weights that turn posterior draws of Σ into draws given a link. Their prior mean is 1.

    The model's wide prior lets the north star have next to no true effects, which is a way of
    having no link. So that this is not counted twice, the prior under a link falls to zero there,
    as a non-local prior does (Johnson and Rossell 2010). It is halved at the prior's median.
    """
    median = np.exp(2 * priors.lognormal("north_star_scale").loc)
    return np.asarray(2 * sigma[:, 0, 0] / (sigma[:, 0, 0] + median))


def chance_of_no_link(
    design: Design, mean: Array, sigmas: Array, mean_link_weight: float, prior: float
) -> float:
    """Its posterior probability. `sigmas` are equally likely values of Σ in the posterior.

    The Bayes factor against a link is the posterior mean of the same factor at a given Σ, over
    that of `link_weights`.
    """
    against = [-log_bayes_factor(design, mean, unlinked(sigma)) for sigma in sigmas]
    return float(expit(logit(prior) + logsumexp(against) - np.log(len(sigmas) * mean_link_weight)))


def log_bayes_factor(design: Design, mean: Array, sigma: Array) -> float:
    """For a link, at given variances: a score test's, in the manner of Johnson (2005).

    At c = 0, the north star's covariances have a score u ~ N(I c, I), with information I.
    """
    scale = design.scale
    p = precision(scale[:, None, None] * sigma + design.omega, design.measured)
    pull = np.matvec(p, design.effect - mean)
    score = scale @ (pull[:, :1] * pull[:, 1:] - p[:, 0, 1:])
    each = p[:, :1, :1] * p[:, 1:, 1:] + outer(p[:, 0, 1:])
    information = np.tensordot(scale**2, each, 1)
    if not design.errors_known:  # a covariance that grows as the errors do is theirs
        slope = np.sqrt(design.omega[:, :1, 0] * np.linalg.diagonal(design.omega)[:, 1:])
        cross = np.tensordot(scale, each * slope[:, None], 1)
        explained = cross @ np.linalg.inv((each * outer(slope)).sum(0))
        score -= explained @ (slope * (pull[:, :1] * pull[:, 1:] - p[:, 0, 1:])).sum(0)
        information -= explained @ cross.T

    # At R² = 1, c = root · z for standard normal z.
    root = sigma[1:, 1:] * np.sqrt(sigma[0, 0] / np.diag(sigma)[1:] / len(score))
    values, vectors = np.linalg.eigh(root.T @ information @ root)
    squares = (score @ root @ vectors) ** 2
    spread = 1 + np.outer(R_SQUARED, values.clip(0))
    log_ratio = (R_SQUARED[:, None] * squares / spread - np.log(spread)).sum(1) / 2
    return float(logsumexp(log_ratio) - np.log(len(R_SQUARED)))
