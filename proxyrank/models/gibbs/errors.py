"""The sampling errors' side of a chain: what is not known of Ω_k, and the shared controls."""

import numpy as np
from numpy.random import Generator

from proxyrank.archive import Array
from proxyrank.archive.sampling_errors import outer
from proxyrank.models.gibbs.draws import correlation_step
from proxyrank.models.hierarchical.data import Data
from proxyrank.models.priors import Priors


class Errors:
    """Experiment k's error is root_k (shared_k + own_k), with own_k ~ N(0, variance_k P)."""

    def __init__(self, data: Data, priors: Priors, chains: int) -> None:
        count, size = data.effect.shape
        self.data, self.concentration = data, priors.error_concentration
        self.unroot = np.linalg.inv(data.root)
        self.block = slice(size - data.unknown, size)
        self.variance = np.tile(data.own_share, (chains, 1))
        self.shared, self.own = np.zeros((2, chains, count, size))
        self.correlation = np.tile(np.eye(size), (chains, 1, 1))
        self.step = 0.3

        # The block's columns of the root are diagonal, so Ω_k = known + sd sd' ∘ P.
        known = data.root[..., : size - data.unknown]
        self._known = known @ known.mT
        self._unknown = outer(np.linalg.diagonal(data.root) * (np.arange(size) >= known.shape[-1]))
        self.correlation[:] = data.moments.apparent_correlation(
            data.root, self.block, size / (size + count)
        )
        self._refresh()

    def _refresh(self) -> None:
        self.precision = np.linalg.inv(self.correlation)
        self.covariance = self._known
        if self.data.unknown:
            self.covariance = self._known + self._unknown * self.correlation[:, None]
        if (self.variance != 1).any():
            self.covariance = self.variance[..., None, None] * self.covariance

    def fresh(self, rng: Generator) -> Array:
        """Own errors drawn without regard to the data, before `root` is applied."""
        normal = rng.standard_normal(self.own.shape) * np.sqrt(self.variance)[..., None]
        return normal @ np.linalg.cholesky(self.correlation).mT if self.data.unknown else normal

    def direction(self, metric: int) -> Array:
        """How `own` falls as one metric's true effect rises. An unmeasured cell has no say."""
        return self.unroot[..., metric] * self.data.measured[..., metric, None]

    def product(self, first: Array, second: Array) -> Array:
        """The inner product of two vectors per experiment, under the precision of `own`."""
        weighted = first @ self.precision if self.data.unknown else first
        return np.vecdot(weighted, second) / self.variance

    def update(self, rng: Generator, tuning: bool) -> None:
        """Draw whatever is not known of the errors' distribution, given the errors."""
        data, estimated = self.data, np.isfinite(self.data.error_df)
        controls = self.own[:, :0]
        if data.control.size:
            total = self.own + self.shared
            weight = data.control.T / self.variance[:, None]
            precision = 1 + np.vecdot(weight, data.control.T)[..., None]
            normal = rng.standard_normal((*precision.shape[:2], total.shape[-1]))
            normal = normal @ np.linalg.cholesky(self.correlation).mT
            controls = weight @ total / precision + normal / np.sqrt(precision)
            self.shared = data.control @ controls
            self.own = total - self.shared
        if estimated.any():
            df, share = data.error_df[estimated], data.own_share[estimated]
            squares = np.vecdot(self.own @ self.precision, self.own)[:, estimated]
            chi_square = rng.chisquare(df + data.effect.shape[1], squares.shape)
            self.variance[:, estimated] = (df * share + squares) / chi_square
        if data.unknown:
            rows = np.concatenate([self.own / np.sqrt(self.variance)[..., None], controls], 1)
            rows, block = rows[..., self.block], (slice(None), self.block, self.block)
            self.correlation[block], moved = correlation_step(
                rng,
                self.correlation[block],
                rows.mT @ rows,
                rows.shape[1],
                self.concentration,
                self.step,
            )
            if tuning:  # toward accepting half of the proposals
                self.step = min(1, self.step * np.exp((moved.mean() - 0.5) / 2))
        if data.unknown or estimated.any():
            self._refresh()
