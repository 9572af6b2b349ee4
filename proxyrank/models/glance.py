"""Cheap looks at the default model, for checks that cannot afford a whole `fit`."""

from functools import partial

import numpy as np

from proxyrank.archive import Array, Estimates
from proxyrank.archive.base_metrics import can_be_modelled
from proxyrank.models.gibbs.running import short_run
from proxyrank.models.hierarchical.inference import decided, infer
from proxyrank.models.ranking_rule import NO_OVERLAP, Verdict


def scores_and_verdict(estimates: Estimates) -> tuple[Array, Verdict]:
    """`verdict`, and the posterior mean of ρ from the same run."""
    if not can_be_modelled(estimates):
        return np.full(estimates.candidate_count, np.nan), NO_OVERLAP
    found = infer(estimates, partial(short_run, priors=None, converged=decided))
    return found.rho.mean((0, 1)), found.verdict


def rough_bayes(estimates: Estimates) -> Array:
    """`bayes` for one archive, stopped after its first round however slowly the chain mixes."""
    if not can_be_modelled(estimates):
        return np.full(estimates.candidate_count, np.nan)
    return infer(estimates, partial(short_run, priors=None, converged=lambda _: True)).rho.mean(
        (0, 1)
    )
