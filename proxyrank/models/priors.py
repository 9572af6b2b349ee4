"""The priors of every model, in one place."""

import math
from dataclasses import asdict, dataclass
from typing import NamedTuple

from proxyrank.errors import InputError


class LogNormal(NamedTuple):
    """A positive quantity whose logarithm is normal."""

    loc: float
    scale: float


@dataclass(frozen=True, kw_only=True)
class Priors:
    """Pass `fit(archive, priors=Priors(...))` to change any of these. Units never matter.

    For `joint`, `pooled` and `bayes`:

    Attributes:
        slope_mean: The north star's true-effect correlations are expected to be this multiple of
            its sampling-error correlations. At 0, neither sign is favoured.
        slope_sd: The standard deviation of that multiple. A value near zero fixes it.
        prior_experiments: The number of experiments that the correlations expected among the
            candidates are worth. The north star's own number is learned, with this median.
        tail_df: The median of the degrees of freedom of the true effects.
        error_concentration: Sampling-error correlations that the archive lacks are LKJ with this
            concentration. 1 is uniform.

    For `bivariate`, in units of a metric's observed standard deviation, or of the root of its mean
    sampling variance if that is larger:

    Attributes:
        mean_scale: A mean true effect is normal about the observed mean, with this deviation.
        sd_scale: A standard deviation of true effects is half-normal, with this scale.
        rho_concentration: (1 + ρ) / 2 is Beta(a, a) with this a. 1 is uniform.
    """

    slope_mean: float = 1.0
    slope_sd: float = 0.7
    # Learned, it ran into the hundreds on 30 weakly related metrics, and hid their common factor.
    prior_experiments: float = 4.0
    tail_df: float = 5.0
    error_concentration: float = 2.0

    mean_scale: float = 1.0
    sd_scale: float = 1.0
    rho_concentration: float = 1.0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            least, kind = (-math.inf, "finite") if name == "slope_mean" else (0, "positive")
            if not least < value < math.inf:
                raise InputError(f"the prior's `{name}` is {value}. Give a {kind} number.")

    def lognormal(self, site: str) -> LogNormal:
        """The prior of a positive site of the hierarchical model. Each is wide, and learned."""
        median, log_sd = {
            "power": (1, 0.7),
            "tail_df": (self.tail_df, 1),
            # Wide, as a candidate often all but duplicates the north star: at a log sd of 1.5, 90%
            # intervals held 78% of correlations in a study with such pairs. At 3 and half the
            # median, prediction intervals held only 82% where the north star was mostly noise.
            "north_star_weight": (self.prior_experiments, 2.4),
            # In standard errors of the archive's average experiment.
            "typical_sd": (0.5, 1.5),
            "north_star_scale": (0.3, 1.5),
        }[site]
        return LogNormal(math.log(median), float(log_sd))
