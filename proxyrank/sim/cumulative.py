"""Tables of cumulative readings, as a platform's daily export has them."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from proxyrank.sim.generator import stream


def draw_readings(
    tests: int = 60,
    days: int = 28,
    *,
    lasting: float = 0.0,
    fading: float = 0.0,
    habit: float = 0.3,
    at_once: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Each test's mean `spend` to date in both arms, by day. With no effects, they are A/A tests.

    A unit's daily spend is normal with variance 1. The same number of units enter each day.

    Args:
        tests, days: How many tests, and how long each runs.
        lasting: The standard deviation of the effects on daily spend that last.
        fading: That of the effects on a unit's first day alone.
        habit: The correlation between a unit's days. At 1 it spends the same every day.
        at_once: Let all units enter on the first day.
        seed: Fixes every random draw.
    """
    rng, day = stream(seed, "readings"), np.arange(1, days + 1)
    entry = day[:1] if at_once else day
    cohort = np.round(rng.lognormal(np.log(20_000 / len(entry)), 0.7, (tests, 1, 1)))
    stayed = np.maximum(day - entry[:, None] + 1, 0)  # (cohort, day)
    present = stayed > 0

    # Cohorts' means: (arm, test, cohort, day).
    own, daily = (rng.standard_normal((2, tests, len(entry), n)) for n in (1, days))
    error = habit**0.5 * own * stayed + (1 - habit) ** 0.5 * (daily * present).cumsum(-1)
    effect = rng.normal(0, [lasting, fading], (tests, 1, 1, 2))
    means = error / np.sqrt(cohort)
    means[1] += effect[..., 0] * stayed + effect[..., 1] * present
    control, treatment = means.sum(2) / present.sum(0)
    sd = np.sqrt((habit * stayed**2 + (1 - habit) * stayed).sum(0) / present.sum(0))
    count = cohort[:, 0] * present.sum(0)
    columns: dict[str, ArrayLike] = {"experiment": [[f"test-{k}"] for k in range(tests)]}
    columns |= {"metric": "spend", "snapshot": day, "mean": treatment, "sd": sd, "count": count}
    columns |= {"control_mean": control, "control_sd": sd, "control_count": count}
    return pd.DataFrame({n: np.broadcast_to(v, count.shape).ravel() for n, v in columns.items()})
