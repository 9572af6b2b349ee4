"""The order of the steps, and the one compiled function that Python calls."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from proxyrank.models.gibbs.algebra import assign, inverse
from proxyrank.models.gibbs.candidates import draw_candidates, draw_typical_sd
from proxyrank.models.gibbs.compiling import Array, compiled
from proxyrank.models.gibbs.effects import draw_scales, draw_true_effects, record_readings
from proxyrank.models.gibbs.errors import draw_errors
from proxyrank.models.gibbs.rows import draw_north_star, draw_weak_candidate
from proxyrank.models.gibbs.state import Prior, Readings, State, state_dtype
from proxyrank.models.gibbs.streams import Stream, new_stream, uniform
from proxyrank.models.gibbs.trade import trade_correlations
from proxyrank.models.priors import LogNormal

WEAK_PER_SWEEP = 2

# Normal draws land on the far side of their mean, with this correlation (Adler 1981). A chain
# then keeps its heading from sweep to sweep, where plain Gibbs sampling would wander.
OVERRELAXATION = -0.6


class Schedule(NamedTuple):
    every: int  # sweeps for each recorded draw
    tuning: bool
    pointwise: bool  # whether to record the distributions of the north-star readings
    weak: Array  # the candidates that are redrawn as the north star is
    true_effects: bool  # False if the caller draws them
    other_effects: Array  # see `draw_scales`


def sweeps(
    data: Readings,
    prior: Prior,
    state: State,
    rng: Stream,
    schedule: Schedule,
    record: Array,
    trace: Array,
) -> None:
    """Advance `state`, and copy the `record` behind it to each row of `trace` in turn."""
    # Overrelaxation would carry a poor start along, so the warm-up does without.
    keep, weak = 0.0 if schedule.tuning else OVERRELAXATION, schedule.weak
    for draw in range(len(trace)):
        for _ in range(schedule.every):
            if schedule.true_effects:
                traded = data.unknown == len(state.mean) and trade_correlations(
                    data, prior, state, rng
                )
                draw_true_effects(data, state, rng, 0.0 if traded else keep)
            draw_scales(prior, state, rng, schedule.other_effects)
            draw_errors(data, prior, state, rng, schedule.tuning, schedule.true_effects)
            draw_candidates(prior, state, rng, keep)
            draw_typical_sd(prior, state, rng)
            error_precision, start = inverse(state.error_correlation), uniform(rng) * len(weak)
            for turn in range(min(len(weak), WEAK_PER_SWEEP)):
                j = weak[(int(start) + turn) % len(weak)]
                draw_weak_candidate(data, prior, state, error_precision, rng, j, keep)
            draw_north_star(data, prior, state, error_precision, rng, keep)
        if schedule.pointwise:
            record_readings(data, state)
        assign(trace[draw], record)


@cache
def compiled_sweeps() -> Callable[..., None]:
    """`sweeps`, compiled for the types of its arguments, which are the same for every archive."""
    a, aa, aaa = (np.zeros((1,) * axes) for axes in (1, 2, 3))
    whole, site = np.zeros(1, np.int64), LogNormal(0.0, 1.0)
    return compiled(
        sweeps,
        Readings(aa, aa, aaa, aaa, aa, 0, aaa, a, False, a, whole, 0),
        Prior(a, aaa, aaa, aa, aaa, 0.0, site, site, site, site, aa, 0.0),
        State.of(np.zeros(1, state_dtype(3, 3))),
        new_stream(np.random.default_rng(0)),
        Schedule(1, False, False, whole, True, aa),
        a,
        aa,
    )
