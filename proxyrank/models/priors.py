"""The priors of every model, in one place."""

import math
from dataclasses import asdict, dataclass

from proxyrank.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Priors:
    """Pass `fit(archive, priors=Priors(...))` to change any of these. Units never matter.

    For `pooled`, `joint` and `bayes`, where ρ_j is about level + slope · r_j ± spread, and r_j is
    the centred sampling-error correlation:

    Attributes:
        level_sd: The level is normal with this standard deviation, about `slope_mean` times the
            mean sampling-error correlation.
        slope_mean: The slope is normal about this. At 1, each ρ_j is expected to equal its
            sampling-error correlation. At 0, neither sign is favoured.
        slope_sd: Its standard deviation. A value near zero fixes the slope.
        spread: The median of the spread, which is lognormal.
        spread_log_sd: The standard deviation of its logarithm.
        direct: The median of the weight of single candidates' own links with the north star,
            beside those that run through factors common to several. It is lognormal.
        direct_log_sd: The standard deviation of its logarithm.
        residual_scale: The part of the north star's true effect that no candidate shares has a
            half-normal standard deviation, with this share of the whole as its scale.
        residual_df: The median of the degrees of freedom of the north star's residuals.
        error_scale: With variances only, the size of the unknown sampling-error correlations. At
            1, the candidates' errors explain about half the variance of the north star's.
        shrinkage: Imaginary experiments per base metric, in which the candidates share nothing
            but their common factors.

    For `bivariate`, in units of a metric's observed standard deviation, or of the root of its mean
    sampling variance if that is larger:

    Attributes:
        mean_scale: A mean true effect is normal about the observed mean, with this deviation.
        sd_scale: A standard deviation of true effects is half-normal, with this scale.
        rho_concentration: (1 + ρ) / 2 is Beta(a, a) with this a. 1 is uniform.
        error_concentration: The same for a sampling-error correlation that the archive lacks.
    """

    level_sd: float = 0.4
    slope_mean: float = 1.0
    slope_sd: float = 2.0
    spread: float = 0.3
    spread_log_sd: float = 0.6
    direct: float = 3.0
    direct_log_sd: float = 2.0
    residual_scale: float = 0.7
    residual_df: float = 30.0
    error_scale: float = 1.0
    shrinkage: float = 0.5

    mean_scale: float = 1.0
    sd_scale: float = 1.0
    rho_concentration: float = 1.0
    error_concentration: float = 2.0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            least, kind = (-math.inf, "finite") if name == "slope_mean" else (0, "positive")
            if not least < value < math.inf:
                raise InputError(f"the prior's `{name}` is {value}. Give a {kind} number.")

    @property
    def trend_sd(self) -> tuple[float, float]:
        return self.level_sd, self.slope_sd
