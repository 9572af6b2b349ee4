"""Cheap looks at the default model, for checks that cannot afford a whole `fit`."""

from dataclasses import replace
from functools import partial

import numpy as np

from proxyrank.archive import Array, Estimates
from proxyrank.archive.base_metrics import can_be_modelled
from proxyrank.models.gibbs import running
from proxyrank.models.hierarchical.data import Data
from proxyrank.models.hierarchical.inference import infer, short_run
from proxyrank.models.priors import Priors
from proxyrank.models.ranking_rule import NO_OVERLAP, Verdict


def scores_and_verdict(estimates: Estimates) -> tuple[Array, Verdict]:
    """`verdict`, and the posterior mean of ρ from the same run."""
    if not can_be_modelled(estimates):
        return np.full(estimates.candidate_count, np.nan), NO_OVERLAP
    found = infer(estimates, partial(short_run, priors=None, decide=True))
    return found.rho.mean((0, 1)), found.verdict


def rough_bayes(estimates: Estimates) -> Array:
    """`bayes` for one archive, stopped after its first round however slowly the chain mixes."""

    def runner(data: Data) -> running.Run:
        return running.run(
            data, Priors(), replace(running.SHORT, rounds=1), lambda _: True, chains=1
        )

    if not can_be_modelled(estimates):
        return np.full(estimates.candidate_count, np.nan)
    return infer(estimates, runner).rho.mean((0, 1))
