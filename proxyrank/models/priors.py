"""The priors of every model, in one place."""

import math
from dataclasses import asdict, dataclass

from proxyrank.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Priors:
    """Pass `fit(archive, priors=Priors(...))` to change any of these.

    A metric's spread is the standard deviation of its estimated effects, or the root of its mean
    sampling variance if that is larger. Priors are stated in spreads, so units do not matter.

    Attributes:
        mean_scale: A mean true effect is normal about the observed mean, with this many spreads as
            its standard deviation.
        sd_scale: A standard deviation of true effects is half-normal, with this many spreads as
            its scale.
        rho_concentration: In `bivariate`, (1 + ρ) / 2 is Beta(a, a) with this a. 1 is uniform.
        error_concentration: The same for a sampling-error correlation that the archive lacks.
    """

    mean_scale: float = 1.0
    sd_scale: float = 1.0
    rho_concentration: float = 1.0
    error_concentration: float = 2.0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not 0 < value < math.inf:
                raise InputError(f"the prior's `{name}` is {value}. Give a positive number.")
