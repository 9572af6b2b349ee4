"""Markov chains on the hierarchical model. The names are those of its NumPyro sites."""

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from proxyrank.archive import Array
from proxyrank.archive.sampling_errors import outer
from proxyrank.models.gibbs import draws
from proxyrank.models.gibbs.draws import Regression, log_det, log_prior
from proxyrank.models.gibbs.errors import Errors
from proxyrank.models.hierarchical.data import UNMEASURED, Data
from proxyrank.models.hierarchical.expectations import expected_correlation, slope_prior
from proxyrank.models.hierarchical.population import joined, population_covariance
from proxyrank.models.priors import Priors

# A candidate whose readings hold less than this share of the information that its true effects
# would is redrawn as the north star is. Otherwise its chain needs about 1 / share sweeps to move.
WEAK, WEAK_PER_SWEEP = 0.15, 2

# Normal draws land on the far side of their mean, with this correlation (Adler 1981). A chain
# then keeps its heading from sweep to sweep, where plain Gibbs sampling would wander.
OVERRELAXATION = -0.85


class Chains:
    """The state of several chains, which advance together."""

    def __init__(self, data: Data, priors: Priors, chains: int, rng: Generator) -> None:
        self.data, self.priors, self.rng = data, priors, rng
        self.spectrum = np.linalg.eigh(data.error_correlation)
        self.unmeasured = None if data.measured.all() else data.unmeasured
        mean, sd, scale, signal_share, _ = data.moments
        self.errors = Errors(data, priors, chains)
        self.weak = np.flatnonzero((signal_share[:, 1:] ** 2).mean(0) < WEAK)

        def scattered(value: Array | float) -> Array:
            return value * rng.lognormal(0, 0.3, (chains, *np.shape(value)))

        self.power, self.weight, self.tail_df = (
            scattered(np.exp(priors.lognormal(site).loc)) for site in ("power", "weight", "tail_df")
        )
        self.north_star_weight = self.weight.copy()
        self.typical_sd, self.residual_sd = scattered(sd[1:]), scattered(sd[0] / 2)
        self.mean, self.scale = np.tile(mean, (chains, 1)), np.tile(scale, (chains, 1))
        self.expected = expected_correlation(self.spectrum, self.power)
        self.sigma_x = self.expected[:, 1:, 1:] * outer(self.typical_sd)
        self.slope = np.zeros_like(self.typical_sd)
        self.intercept = self.mean[:, 0].copy()
        self.scale_matrix = joined(self.sigma_x, self.slope, self.residual_sd**2)
        self.true = np.zeros_like(self.errors.own)

    def sweep(self, tuning: bool = False) -> None:
        # Overrelaxation would carry a poor start along, so the warm-up does without.
        self.keep = 0 if tuning else OVERRELAXATION
        self._draw_true_effects()
        self._draw_scales()
        self.errors.update(self.rng, tuning)
        self._draw_candidates()
        self._draw_typical_sd()
        for candidate in self.rng.permutation(self.weak)[:WEAK_PER_SWEEP]:
            self._draw_weak_candidate(candidate)
        self._draw_north_star()

    def sites(self) -> dict[str, Array]:
        """The present draw."""
        frequency = self.rng.standard_exponential(self.scale.shape)
        frequency /= frequency.sum(-1, keepdims=True)
        names = ("mean", "scale_matrix", "tail_df", "power", "weight")
        covariance = population_covariance(
            self.true, self.mean, self.scale_matrix, self.scale, frequency
        )
        return {name: getattr(self, name).copy() for name in names} | {"covariance": covariance}

    def north_star_readings(self) -> dict[str, Array]:
        """The normal distribution of each measured y_k given x_k, in the present draw."""
        data = self.data
        first = np.broadcast_to(np.eye(data.effect.shape[1])[0], self.true.shape)
        row = draws.solve(self._total_covariance(), first)
        deviation = data.effect - self.mean[:, None] - np.matvec(data.root, self.errors.shared)
        mean = data.effect[:, 0] - np.vecdot(row, deviation) / row[..., 0]
        return {"reading_mean": mean, "reading_sd": row[..., 0] ** -0.5}

    def _total_covariance(self) -> Array:
        total = self.scale[..., None, None] * self.scale_matrix[:, None]
        total += self.errors.covariance
        if self.unmeasured is not None:
            total += self.unmeasured
        return total

    def _draw_true_effects(self) -> None:
        """τ_k and the errors together, by Matheron's rule: draw both afresh, then fit the data."""
        data, errors, scale = self.data, self.errors, self.scale[..., None]
        normal = self.rng.standard_normal(errors.own.shape) * np.sqrt(scale)
        true = normal @ np.linalg.cholesky(self.scale_matrix).mT
        true = self.mean[:, None] + draws.relaxed(self.true - self.mean[:, None], true, self.keep)
        own = draws.relaxed(errors.own, errors.fresh(self.rng), self.keep)
        gap = data.effect - true - np.matvec(data.root, errors.shared + own)
        pull = draws.solve(self._total_covariance(), gap)
        self.true = true + scale * pull @ self.scale_matrix
        pull = np.vecmat(pull * errors.variance[..., None], data.root)
        errors.own = own + (pull @ errors.correlation if data.unknown else pull)

    def _draw_scales(self) -> None:
        """ν with the λ_k integrated out, then the λ_k, then the mean's precision."""
        rng, precision = self.rng, np.linalg.inv(self.scale_matrix)
        squares, size = self._squares(precision)
        (df,) = draws.proposals(rng, [self.tail_df], [0.2])
        each = df[..., None]
        density = gammaln((each + size) / 2) - gammaln(each / 2) - size / 2 * np.log(each)
        density = (density - (each + size) / 2 * np.log1p(squares / each)).sum(-1)
        df = df[draws.choose(rng, density + log_prior(self.priors.lognormal("tail_df"), df))]
        self.tail_df = df
        self.scale = (df[:, None] + squares) / rng.chisquare(df[:, None] + size, squares.shape)
        distance = np.vecdot(self.mean, np.matvec(precision, self.mean))
        self.mean_precision = rng.chisquare(1 + self.mean.shape[1], len(df)) / (1 + distance)

    def _squares(self, precision: Array) -> tuple[Array, Array | int]:
        """Each experiment's sum of squared standardised effects, and the number of its terms."""
        deviation = self.true - self.mean[:, None]
        return np.vecdot(deviation @ precision, deviation), self.mean.shape[1]

    def _draw_candidates(self) -> None:
        """The prior's power and weight with Σ_x and μ_x integrated out, then those two."""
        rng, true, prior = self.rng, self.true[..., 1:], self.priors.lognormal
        count, size = true.shape[1:]
        total = self.mean_precision + (1 / self.scale).sum(-1)
        mean = np.vecmat(1 / self.scale, true) / total[:, None]
        deviation = true - mean[:, None]
        scatter = (deviation / self.scale[..., None]).mT @ deviation
        scatter += self.mean_precision[:, None, None] * outer(mean)

        power, weight = draws.proposals(rng, [self.power, self.weight], [0.25, 0.3])
        expected, df = expected_correlation(self.spectrum, power), size - 1 + weight
        # The data fix each candidate's variance given the others, so `typical_sd` moves to keep it.
        sd = np.linalg.diagonal(np.linalg.inv(expected[..., 1:, 1:])) * (df / weight)[..., None]
        sd = self.typical_sd * np.sqrt(sd / sd[0])
        matrix = weight[..., None, None] * expected[..., 1:, 1:] * outer(sd)
        halves = (df[..., None] - np.arange(size)) / 2
        density = (gammaln(halves + count / 2) - gammaln(halves)).sum(-1)
        density += (df * log_det(matrix) - (df + count) * log_det(matrix + scatter)) / 2
        density += log_prior(prior("power"), power) + log_prior(prior("weight"), weight)
        density += log_prior(prior("north_star_weight_ratio"), self.north_star_weight / weight)
        centre, spread = slope_prior(expected, self.north_star_weight, self.priors)
        precision = np.linalg.inv(spread)
        miss = self.slope * sd / self.residual_sd[:, None] - centre
        density += (log_prior(prior("typical_sd"), sd) + np.log(sd)).sum(-1)
        density -= (np.vecdot(miss, np.matvec(precision, miss)) + log_det(spread)) / 2

        at = draws.choose(rng, density)
        self.power, self.weight, self.expected = power[at], weight[at], expected[at]
        self.slope_centre, self.slope_precision = centre[at], precision[at]
        self.typical_sd = sd[at]
        self.sigma_x = draws.inverse_wishart(
            rng, df[at] + count, matrix[at] + scatter, self.sigma_x, matrix[0] + scatter, self.keep
        )
        normal = rng.standard_normal(mean.shape) / np.sqrt(total)[:, None]
        self.intercept = self.mean[:, 0] - np.vecdot(self.slope, self.mean[:, 1:])
        self.mean[:, 1:] = mean + np.matvec(np.linalg.cholesky(self.sigma_x), normal)

    def _draw_typical_sd(self) -> None:
        slope = self.slope / self.residual_sd[:, None]
        wishart = self.expected[:, 1:, 1:] * np.linalg.inv(self.sigma_x)
        self.typical_sd = draws.scales_step(
            self.rng,
            self.typical_sd,
            self.weight[:, None] + slope.shape[1],
            self.weight[:, None, None] * wishart + outer(slope) * self.slope_precision,
            slope * np.matvec(self.slope_precision, self.slope_centre),
            self.priors.lognormal("typical_sd"),
        )

    def _draw_north_star(self) -> None:
        """Its regression on the candidates, with its own true effects integrated out."""
        prior = self.priors.lognormal
        sd, weight = draws.proposals(
            self.rng, [self.residual_sd, self.north_star_weight], [0.15, 1]
        )
        # Where the candidates explain most of the north star, the two rise and fall together.
        sd = sd * (weight / self.north_star_weight) ** 0.4
        centre, spread = slope_prior(self.expected, weight, self.priors)
        density = log_prior(
            prior("north_star_scale"), sd * (1 + self.slope.shape[1] / weight) ** 0.5
        )
        density += log_prior(prior("north_star_weight_ratio"), weight / self.weight)
        errors, upward = self.errors, self.errors.direction(0)
        at, coefficients, change = self._regress(
            self.true[..., 0],
            np.c_[self.intercept, self.slope],
            self.true[..., 1:],
            errors.product(upward, errors.own),
            errors.product(upward, upward),
            sd,
            centre * sd[..., None] / self.typical_sd,
            np.linalg.inv(spread) * outer(self.typical_sd),
            density,
        )
        self.true[..., 0] += change
        errors.own -= change[..., None] * upward
        self.residual_sd, self.north_star_weight, self.slope = (
            sd[at],
            weight[at],
            coefficients[:, 1:],
        )
        self.mean[:, 0] = coefficients[:, 0] + np.vecdot(self.slope, self.mean[:, 1:])
        self.scale_matrix = joined(self.sigma_x, self.slope, self.residual_sd**2)

    def _draw_weak_candidate(self, j: int) -> None:
        """Its regression on the other candidates, with its own true effects integrated out."""
        others = np.delete(np.arange(self.slope.shape[1]), j)
        among, shape = (slice(None), others[:, None], others), self.expected[:, 1:, 1:]
        row = np.linalg.inv(self.sigma_x)[:, j]
        typical, ratio = draws.proposals(
            self.rng,
            [self.typical_sd[:, j], row[:, j] ** -0.5 / self.typical_sd[:, j]],
            [0.5, (len(others) + 5) ** -0.5],
        )
        inverse, sd = np.linalg.inv(shape)[:, j], typical * ratio
        density = log_prior(self.priors.lognormal("typical_sd"), typical)
        density -= (len(others) + self.weight) * np.log(ratio)
        density -= self.weight / inverse[:, j] / ratio**2 / 2
        typical_sd = np.where(np.arange(len(others) + 1) == j, typical[..., None], self.typical_sd)
        miss = self.slope * typical_sd / self.residual_sd[:, None] - self.slope_centre
        density += np.log(typical) - np.vecdot(miss, np.matvec(self.slope_precision, miss)) / 2

        # The north star's true effect moves with the candidate's. Its residual is integrated out.
        errors, true, upward = self.errors, self.true[..., 1:], self.errors.direction(0)
        residual = self.true[..., 0] - self.intercept[:, None] - np.matvec(true, self.slope)
        error = errors.own + residual[..., None] * upward
        direction = errors.direction(1 + j) + self.slope[:, j, None, None] * upward
        total = errors.product(upward, upward) + 1 / (self.scale * self.residual_sd[:, None] ** 2)
        net = direction - (errors.product(direction, upward) / total)[..., None] * upward
        at, coefficients, change = self._regress(
            true[..., j],
            np.c_[np.vecdot(row, self.mean[:, 1:]), -row[:, others]] / row[:, [j]],
            true[..., others],
            errors.product(net, error),
            errors.product(net, direction),
            sd,
            -(inverse / inverse[:, [j]] * typical[..., None] / self.typical_sd)[..., others],
            self.weight[:, None, None] * (shape * outer(self.typical_sd))[among],
            density,
        )
        self.true[..., 1 + j] += change
        self.true[..., 0] += self.slope[:, [j]] * change
        errors.own -= change[..., None] * direction
        self.typical_sd, order = typical_sd[at], np.r_[j, others]
        slopes = coefficients[:, 1:]
        self.mean[:, 1 + j] = coefficients[:, 0] + np.vecdot(slopes, self.mean[:, 1 + others])
        self.sigma_x[:, order[:, None], order] = joined(self.sigma_x[among], slopes, sd[at] ** 2)

    def _regress(
        self,
        present: Array,
        coefficients: Array,
        predictors: Array,
        score: Array,
        precision: Array,
        sd: Array,
        centre: Array,
        prior: Array,
        density: Array,
    ) -> tuple[tuple[Array, Array], Array, Array]:
        """Redraw one metric's regression on `predictors`, and then its true effects.

        Args:
            present, coefficients: Its true effects now, and its intercept and slopes.
            score, precision: The slope and curvature of the data's log likelihood there.
            sd, density: Proposals of the residual's standard deviation, and their log prior.
            centre, prior: The slopes are N(centre, sd² prior⁻¹).

        Returns:
            Which proposal was chosen, the intercept and slopes, and the change in true effects.
        """
        precision = precision + 1 / UNMEASURED
        reading = present + score / precision
        design = np.concatenate([np.ones_like(reading)[..., None], predictors], -1)
        whole = np.zeros((*sd.shape, design.shape[-1], design.shape[-1]))
        whole[..., 0, 0], whole[..., 1:, 1:] = self.mean_precision, prior
        variance = self.scale * sd[..., None] ** 2
        fit = Regression.of(
            design,
            reading,
            1 / (variance + 1 / precision),
            np.concatenate([0 * sd[..., None], centre], -1),
            whole / sd[..., None, None] ** 2,
        )
        at = draws.choose(self.rng, density + fit.log_evidence)
        coefficients = fit.redraw(self.rng, at, coefficients, self.keep)

        fitted, variance = np.matvec(design, coefficients), 1 / (1 / variance[at] + precision)
        true = fitted + variance * precision * (reading - fitted)
        true += np.sqrt(variance) * self.rng.standard_normal(true.shape)
        return at, coefficients, true - present
