"""Markov chains on the group model. `true` holds the shared effects u_k, so that every step of the
default sampler applies as it is. The steps added here have the true effects integrated out.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from proxyrank.archive import Array
from proxyrank.archive.sampling_errors import outer
from proxyrank.models.gibbs import draws
from proxyrank.models.gibbs.chains import Chains
from proxyrank.models.gibbs.errors import Errors
from proxyrank.models.groups.departures import (
    SHIFT_SD,
    Groups,
    entries,
    group_covariance,
    loadings,
    population_by_group,
)
from proxyrank.models.hierarchical.data import Data
from proxyrank.models.priors import Priors

# Values of a departure that one step compares: drawn from its slab, and near its present value.
FAR, NEAR = 8, 3
# A sweep visits this share of each group's departures.
VISITED = 0.15
# A chain starts with sweeps that allow no departure. Then it visits them all under each of these
# handicaps, in log odds per experiment, so that the one that explains most comes first. From a cold
# start, half of the chains stuck with several departures in place of the true one.
POOLED_SWEEPS, HANDICAPS = 15, (1, 0.5, 0.3, 0.18, 0.1, 0.05)
# Slopes wait for this handicap, since an unlikely slope can mimic a reversal of the north star.
SLOPES_FROM = 0.05
# A departure is visited in proportion to its probability so far, plus this.
CURIOSITY = 0.08


class LoadedErrors(Errors):
    """Errors of readings that see the shared effects through each group's loadings."""

    loading: Array  # (chain, experiment, metric, metric)

    def __init__(self, errors: Errors) -> None:
        vars(self).update(vars(errors))

    def direction(self, metric: int) -> Array:
        return np.matvec(self.unroot, self.loading[..., metric] * self.data.measured)


class Reading(NamedTuple):
    """One metric's reading x and one shared effect u, given the experiment's other readings."""

    residual: Array  # x - E x
    variance: Array  # of x
    source_mean: Array  # E u
    source_variance: Array
    covariance: Array  # of x and u

    def changed(self, loading: Array, variance: Array) -> tuple[Array, Array]:
        """The residual and variance once x gains loading · u, and noise of this variance."""
        added = loading * (2 * self.covariance + loading * self.source_variance) + variance
        # Rounding can take a variance that was nearly all signal below zero.
        total = np.maximum(self.variance + added, 1e-12 * self.variance)
        return self.residual - loading * self.source_mean, total


class GroupChains(Chains):
    errors: LoadedErrors

    def __init__(
        self, data: Data, priors: Priors, chains: int, rng: Generator, groups: Groups
    ) -> None:
        super().__init__(data, priors, chains, rng)
        self.groups, self.errors = groups, LoadedErrors(self.errors)
        self.places, count = groups.places, groups.shape[0]
        self.members = np.eye(count)[groups.code]
        self.depth, self.size = np.zeros((2, chains, *groups.shape))
        self.loading, self.unshared_sd = loadings(self.depth, self.size, groups)
        self.shift = np.zeros_like(self.unshared_sd)
        self.unshared = np.zeros_like(self.true)  # e_k
        self.departed, self.sweeps = np.zeros(groups.shape), 0
        for self.handicap in [np.inf] * POOLED_SWEEPS + [*HANDICAPS, 0]:
            self.sweep(tuning=True)

    def sites(self) -> dict[str, Array]:
        """As without groups, but `covariance` is (chain, group, metric, metric)."""
        shared = super().sites()["covariance"], self.scale_matrix
        return {"covariance": population_by_group(*shared, self.loading, self.unshared_sd)}

    def _squares(self, precision: Array) -> tuple[Array, Array]:
        """The unshared effects also tell of λ_k."""
        squares, size = super()._squares(precision)
        present = (self.unshared_sd > 0)[:, self.groups.code]
        return squares + (present * self.unshared**2).sum(-1), size + present.sum(-1)

    def _draw_true_effects(self) -> None:
        """The departures and shifts, then u_k, e_k and the errors by Matheron's rule."""
        data, errors, rng, code = self.data, self.errors, self.rng, self.groups.code
        signal = group_covariance(self.scale_matrix, self.loading, self.unshared_sd)
        total = self.scale[..., None, None] * signal[:, code] + errors.covariance
        self.precision = np.linalg.inv(
            total if self.unmeasured is None else total + self.unmeasured
        )
        self.readings = data.effect - np.matvec(data.root, errors.shared)
        before = self.depth.copy()
        self._draw_departures()
        self._draw_shifts()

        # Overrelaxation needs the covariances that the present draw was made under.
        keep = self.keep * (self.depth == before).all(-1)[:, code, None]
        loading, sd, scale = self.loading[:, code], self.unshared_sd[:, code], self.scale[..., None]
        normal = rng.standard_normal((2, *self.true.shape)) * np.sqrt(scale)
        true = normal[0] @ np.linalg.cholesky(self.scale_matrix).mT
        true = draws.relaxed(self.true - self.mean[:, None], true, keep)
        unshared = draws.relaxed(self.unshared, normal[1], keep * (sd > 0))
        own = draws.relaxed(errors.own, errors.fresh(rng), keep)
        gap = self._deviation() - np.matvec(loading, true) - sd * unshared
        pull = np.matvec(self.precision, gap - np.matvec(data.root, own))
        self.true = self.mean[:, None] + true + scale * np.vecmat(pull, loading) @ self.scale_matrix
        self.unshared = unshared + scale * sd * pull
        pull = np.vecmat(pull * errors.variance[..., None], data.root)
        errors.own = own + (pull @ errors.correlation if data.unknown else pull)
        errors.loading = loading

    def _deviation(self) -> Array:
        centre = self.shift + np.matvec(self.loading, self.mean[:, None])
        return self.readings - centre[:, self.groups.code]

    def _draw_shifts(self) -> None:
        prior = (SHIFT_SD * self.groups.spread) ** -2.0
        flat = self.members.T @ self.precision.reshape(*self.scale.shape, -1)
        precision = flat.reshape(self.loading.shape) + np.diag(prior)
        score = self.members.T @ np.matvec(self.precision, self._deviation()) - prior * self.shift
        self.shift += draws.normal_from_precision(
            self.rng, draws.solve(precision, score), precision
        )

    def _draw_departures(self) -> None:
        """An adaptive random scan (Łatuszyński, Roberts and Rosenthal 2013)."""
        (count, possible), rng = self.groups.shape, self.rng
        if self.handicap == np.inf:
            return
        self.sweeps += 1
        self.departed += ((self.depth > 0).mean(0) - self.departed) / self.sweeps
        order = np.log(self.departed + CURIOSITY) + rng.gumbel(size=self.depth.shape)
        visits = possible if self.handicap else int(np.ceil(VISITED * possible))
        if self.handicap > SLOPES_FROM:
            visits = len(self.groups.spread)
            order = order[..., :visits]
        for which in np.moveaxis(np.argsort(-order)[..., :visits], -1, 0):
            happened = (self.depth > 0).sum((1, 2))
            rate = rng.beta(1 + happened, 2 * count * possible - happened)
            log_odds = np.log(rate / (1 - rate))[:, None] - self.handicap * self.members.sum(0)
            self._draw_departure(which, log_odds)

    def _draw_departure(self, which: Array, log_odds: Array) -> None:
        """One departure in each (chain, group), given only the other metrics' readings."""
        rng, code, spread = self.rng, self.groups.code, self.groups.spread
        row, column = (place[which] for place in self.places)
        reading, own_weights, source_weights = self._reading(row, column)
        at = (*np.indices(which.shape), which)
        depth, size = self.depth[at], self.size[at]
        loading, sd = entries(depth, size, row, column, spread)

        def moved(depths: Array, sizes: Array) -> tuple[Array, Array]:
            new_loading, new_sd = entries(depths, sizes, row, column, spread)
            variance = (new_sd**2 - sd**2)[..., code] * self.scale
            return reading.changed((new_loading - loading)[..., code], variance)

        def chosen(depths: Array, sizes: Array, log_prior: Array) -> tuple[Array, Array]:
            residual, variance = moved(depths, sizes)
            density = log_prior - (np.log(variance) + residual**2 / variance) @ self.members / 2
            best = (density + rng.gumbel(size=density.shape)).argmax(0)
            return depths[best, *at[:2]], sizes[best, *at[:2]]

        # The spike against draws from the slab, of which a present departure is one. Their depths
        # are evenly spaced, so that every angle is tried.
        depths = np.where(depth > 0, depth, rng.random(depth.shape))
        depths = (depths + np.arange(-1, FAR)[:, None, None] / FAR) % 1
        sizes = rng.standard_normal(depths.shape)
        depths[0], sizes[1] = 0, np.where(depth > 0, size, sizes[1])
        depth, size = chosen(depths, sizes, (depths > 0) * (log_odds - np.log(FAR)))
        if depth.any():
            walk = rng.standard_normal((2, 1 + NEAR, *depth.shape)) * rng.uniform(0, 0.3)
            walk = (walk - walk[:, :1]) * (depth > 0)
            depths, sizes = 1 - np.abs(1 - (depth + walk[0] / 3) % 2), size + walk[1]
            depth, size = chosen(depths, sizes, -(sizes**2) / 2)

        changed = (depth != self.depth[at])[:, code]
        if changed.any():
            self.depth[at], self.size[at] = depth, size
            self.loading, self.unshared_sd = loadings(self.depth, self.size, self.groups)
            gain = (self.loading[*at[:2], row, column] - loading)[:, code][changed]
            old = own_weights[changed]
            new = old - gain[:, None] * source_weights[changed]
            self.precision[changed] += (
                outer(new) / moved(depth, size)[1][changed][:, None, None]
                - outer(old) / reading.variance[changed][:, None, None]
            )

    def _reading(self, row: Array, column: Array) -> tuple[Reading, Array, Array]:
        """Also the weights on an experiment's readings that give x - E x, and E u."""
        code, deviation = self.groups.code, self._deviation()
        chain, experiment = np.arange(len(row))[:, None], np.arange(len(code))
        cross = np.matvec(self.loading, self.scale_matrix[chain, column])
        cross = self.scale[..., None] * cross[:, code]
        row, column = row[:, code], column[:, code]
        precision = self.precision[chain, experiment, row]
        variance = 1 / precision[chain, experiment, row]
        own_weights = precision * variance[..., None]
        covariance = np.vecdot(cross, own_weights)
        source_weights = np.matvec(self.precision, cross) - covariance[..., None] * precision
        whole = self.scale * self.scale_matrix[chain, column, column]
        reading = Reading(
            residual=np.vecdot(own_weights, deviation),
            variance=variance,
            source_mean=self.mean[chain, column] + np.vecdot(source_weights, deviation),
            source_variance=whole - np.vecdot(source_weights, cross),
            covariance=covariance,
        )
        return reading, own_weights, source_weights
