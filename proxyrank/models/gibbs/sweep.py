"""The order of the steps, and the one compiled function that Python calls."""

from collections.abc import Callable
from typing import NamedTuple

from proxyrank.archive import Array
from proxyrank.models.gibbs.algebra import assign, inverse
from proxyrank.models.gibbs.candidates import draw_candidates, draw_typical_sd
from proxyrank.models.gibbs.compiling import source_digest
from proxyrank.models.gibbs.effects import draw_scales, draw_true_effects, record_readings
from proxyrank.models.gibbs.errors import draw_errors
from proxyrank.models.gibbs.rows import draw_north_star, draw_weak_candidate
from proxyrank.models.gibbs.state import Prior, Readings, State
from proxyrank.models.gibbs.streams import Stream, uniform
from proxyrank.models.gibbs.trade import trade_correlations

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


def sweeper() -> Callable[..., str]:
    digest = source_digest()

    def sweeps(
        data: Readings,
        prior: Prior,
        state: State,
        rng: Stream,
        schedule: Schedule,
        record: Array,
        trace: Array,
    ) -> str:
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
                draw_errors(data, prior, state, rng)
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
        return digest  # closing over it keys the cache to every file of the sampler

    return sweeps
