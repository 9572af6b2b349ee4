"""From an archive's estimates to draws of the hierarchical model, in the archive's own units."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from proxyrank.archive import Array, Estimates
from proxyrank.archive.base_metrics import BaseMetrics, can_be_modelled, reduce_to_base
from proxyrank.archive.sampling_errors import outer
from proxyrank.errors import InputError
from proxyrank.models.gibbs.running import (
    SHORT_ERROR,
    Run,
    base_correlations,
    precise_enough,
    short_run,
)
from proxyrank.models.hierarchical.data import Data, is_confounded
from proxyrank.models.hierarchical.population import correlations
from proxyrank.models.priors import Priors
from proxyrank.models.ranking_rule import (
    NO_OVERLAP,
    Verdict,
    clearest_link,
    needed_link,
    verdict_of,
)
from proxyrank.threads import in_threads

# A sweep's time grows as the cube of the base metrics. Past this many they are fitted in groups, so
# that it grows only as their number.
MOST_TOGETHER = 40

# Larger groups share more: on 69 simulated metrics, groups of 24 misordered a tenth fewer pairs
# than groups of 12.
GROUP = 24

# Where Ω_k has to be learned, large groups mix slowly, so hundreds of metrics go in small ones.
SMALL_GROUP, SMALL_FROM = 6, 100

# Base metrics times experiments. The time of a sweep grows with that product.
MOST_CELLS = 2_000_000

# Where the candidates' error correlations are learned, the prior is built on the same data, and
# links look clearer than they are. A fit then counts as this many. Counted as one, up to 15% of
# archives with no effects were said to rank.
LEARNED_ERRORS = 5

Runner = Callable[[Data], Run]


class TrueEffects(NamedTuple):
    """Draws of the distribution of true effects, in the archive's own units.

    An experiment's true effects are N(mean, λ · scale_matrix), with λ inverse gamma: Student's t.
    `covariance` is that of the whole population of experiments, from which ρ follows.
    """

    metrics: Array  # positions among the north star and candidates: the north star, then the base
    mean: Array  # (draw, metric)
    covariance: Array  # (draw, metric, metric)
    scale_matrix: Array  # (draw, metric, metric)
    tail_df: Array  # (draw,)
    weights: Array  # (candidate, base metric); NaN for a candidate that these draws do not cover
    verdict: Verdict


class Joint(NamedTuple):
    """One run on some base metrics, in their standard units."""

    base: BaseMetrics
    run: Run

    @property
    def rho(self) -> Array:
        return correlations(self.run.sites["covariance"], self.base.weights)

    def sites(self) -> dict[str, Array]:
        """The draws (chain, draw, ...) that `TrueEffects` takes, in the archive's units."""
        unit, sites = self.base.unit, self.run.sites
        scaled = {name: sites[name] * outer(unit) for name in ("covariance", "scale_matrix")}
        return scaled | {"mean": sites["mean"] * unit, "tail_df": sites["tail_df"]}


class Inference(NamedTuple):
    """ρ (chain, draw, candidate), the verdict, and the run that holds everything else."""

    rho: Array
    verdict: Verdict
    joint: Callable[[], Joint]
    groups: int


def infer(estimates: Estimates, runner: Runner, *, progress: bool = False) -> Inference:
    """Fit one archive. If it is wide, `joint` refits the candidates with the clearest links."""
    base = reduce_to_base(estimates)
    size = len(base.metrics) - 1
    if size * len(estimates.effect) > MOST_CELLS:
        raise InputError(
            f"{len(estimates.effect):,} experiments on {size:,} metrics are too many to fit: the "
            f"limit is {MOST_CELLS:,} effects. Keep recent experiments, or fewer metrics."
        )
    if fits_together(base):
        whole = _joint(base, runner)
        own = base_correlations(whole.run.sites["covariance"])
        return Inference(whole.rho, verdict_of(own, tries(base)), lambda: whole, 1)

    groups, own = metric_groups(base), base.metrics[1:] - 1

    def fitted(group: Array) -> Array:
        part, run = _joint(among(estimates, group), runner)
        return correlations(run.sites["covariance"], part.weights[group])

    parts = in_threads(fitted, groups, label="Fitting groups of metrics" * progress)
    length = min(part.shape[1] for part in parts)  # a short run is longer on a smaller group
    parts = [part[:, -length:] for part in parts]
    rho = np.full((*parts[0].shape[:2], len(base.weights)), np.nan)
    rho[..., np.concatenate(groups)] = np.concatenate(parts, -1)

    # Only links that chance cannot explain are kept, so that the choice barely flatters them.
    clarity = np.array([clearest_link(rho[..., [j]]) for j in own])
    fits = tries(base, len(groups))
    count = np.clip((clarity >= needed_link(fits)).sum(), 1, group_size(base))
    clearest = np.sort(own[np.argsort(-_least_quality(rho[..., own], base.estimates))[:count]])
    verdict = verdict_of(rho[..., own], fits)
    return Inference(rho, verdict, lambda: _joint(among(estimates, clearest), runner), len(groups))


def _least_quality(rho: Array, base: Estimates) -> Array:
    """A low estimate of how each base metric's reading, noise included, tracks the north star.

    `clearest_link` would pass over a ρ near 1, whose atanh is uncertain.
    """
    noise = np.nanmean(base.variance, 0) / np.maximum(np.nanvar(base.effect, 0), 1e-12)
    least = np.abs(rho.mean((0, 1))) - 2 * rho.std((0, 1))
    return np.asarray(np.where(least > 0, least * np.sqrt((1 - noise[1:]).clip(0.01)), least))


def tries(base: BaseMetrics, fits: int = 1) -> int:
    """Among how many fits the ranking rule shares its chance of a false link."""
    estimates = base.estimates
    learned = estimates.level != "full" and len(base.metrics) > 2 and not is_confounded(estimates)
    return fits * (LEARNED_ERRORS if learned else 1)


def fits_together(base: BaseMetrics) -> bool:
    """Whether one run takes all base metrics.

    Where signal and shared error are confounded, what one candidate seemed to say of another would
    be the prior's doing. Each is then fitted alone, and its interval spans what the data allow.
    """
    return len(base.metrics) - 1 <= (1 if is_confounded(base.estimates) else MOST_TOGETHER)


def group_size(base: BaseMetrics) -> int:
    if is_confounded(base.estimates):
        return 1
    small = base.estimates.level != "full" and len(base.metrics) > SMALL_FROM
    return SMALL_GROUP if small else GROUP


def metric_groups(base: BaseMetrics) -> list[Array]:
    """The candidates of a wide archive, in sets that are small enough to fit together."""
    # Dealt out in turn, so that each group sees the factors that neighbouring metrics share.
    scored, own = np.flatnonzero(np.isfinite(base.weights[:, 0])), base.metrics[1:] - 1
    size = group_size(base)
    return [
        part[first :: -(-len(part) // size)]
        for part in (own, np.setdiff1d(scored, own))
        for first in range(-(-len(part) // size))
    ]


def bayes(estimates: Estimates, priors: Priors | None = None) -> Array:
    """The posterior mean of ρ (..., candidate), from a short run of the sampler of `fit`."""

    def scores(index: tuple[int, ...]) -> Array:
        if not can_be_modelled(archive := estimates[index]):
            return np.full(estimates.candidate_count, np.nan)
        return infer(archive, partial(short_run, priors=priors)).rho.mean((0, 1))

    each = in_threads(scores, np.ndindex(estimates.batch_shape))
    return np.reshape(each, (*estimates.batch_shape, estimates.candidate_count))


def verdict(estimates: Estimates, priors: Priors | None = None) -> Verdict:
    """Whether one archive can rank its candidates, from a short run."""
    return scores_and_verdict(estimates, priors)[1]


def scores_and_verdict(estimates: Estimates, priors: Priors | None = None) -> tuple[Array, Verdict]:
    """The posterior mean of ρ, and the `verdict` of the same run."""
    if not can_be_modelled(estimates):
        return np.full(estimates.candidate_count, np.nan), NO_OVERLAP
    found = infer(estimates, partial(short_run, priors=priors, converged=decided, careful=True))
    return found.rho.mean((0, 1)), found.verdict


def decided(covariance: Array) -> bool:
    """The test of a short run for a verdict, which is stricter where that is close."""
    ratio = clearest_link(base_correlations(covariance)) / needed_link()
    return precise_enough(covariance, SHORT_ERROR / (2 if 2 / 3 < ratio < 3 / 2 else 1))


def true_effects(
    estimates: Estimates,
    *,
    draws: int = 200,
    seed: int = 0,
    priors: Priors | None = None,
    candidates: Sequence[int] | None = None,
) -> TrueEffects:
    """Draws from a short run on one archive, or on some of its `candidates`, by position."""
    runner = partial(short_run, priors=priors, seed=seed, draws=draws)
    if candidates is None:
        found = infer(estimates, runner)
        joint, ruling = found.joint(), found.verdict
    else:
        joint = _joint(among(estimates, np.asarray(candidates)), runner)
        ruling = verdict_of(joint.rho, tries(joint.base))
    return TrueEffects(
        metrics=joint.base.metrics,
        weights=joint.base.weights / joint.base.unit[1:],
        verdict=ruling,
        **{name: np.concatenate(values)[-draws:] for name, values in joint.sites().items()},
    )


def _joint(base: BaseMetrics, runner: Runner) -> Joint:
    """Sort experiments and metrics for the run, so that their given order changes no draw."""
    estimates = base.estimates
    size = np.nan_to_num(estimates.effect**2 / estimates.variance)
    order = np.r_[0, 1 + np.argsort(size[:, 1:].sum(0))]
    rows = np.lexsort((size.sum(1), size[:, 0]))
    ordered = _columns(estimates.take(rows), order)
    weights = base.weights[:, order[1:] - 1]
    sites, *moments = runner(Data.of(base._replace(estimates=ordered, weights=weights)))
    back, unsorted = np.argsort(order), np.argsort(rows)
    sites["mean"] = sites["mean"][..., back]
    for name in ("covariance", "scale_matrix"):
        sites[name] = sites[name][..., back[:, None], back]
    for name in sites.keys() & {"reading_mean", "reading_sd"}:
        sites[name] = sites[name][..., unsorted]
    return Joint(base, Run(sites, *(values[unsorted][:, back] for values in moments)))


def among(estimates: Estimates, candidates: Array) -> BaseMetrics:
    """The base metrics of some candidates, with positions and weights for the whole archive."""
    columns = np.r_[0, 1 + candidates]
    plain = columns.max() < estimates.effect.shape[1]
    base = reduce_to_base(_columns(estimates if plain else estimates.expanded, columns))
    weights = np.full((estimates.candidate_count, base.weights.shape[1]), np.nan)
    weights[candidates] = base.weights
    return base._replace(metrics=columns[base.metrics], weights=weights)


def _columns(estimates: Estimates, columns: Array) -> Estimates:
    whole = estimates.covariance
    return replace(
        estimates,
        effect=estimates.effect[:, columns],
        variance=estimates.variance[:, columns],
        north_star_covariance=estimates.north_star_covariance[:, columns],
        covariance=None if whole is None else whole[:, columns[:, None], columns],
        weights=None,
    )
