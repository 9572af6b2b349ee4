"""The worlds of two published studies."""

from functools import cache

import numpy as np

from proxyrank.archive import Array, Estimates
from proxyrank.errors import InputError
from proxyrank.sim.covariances import Loadings, within_unit
from proxyrank.sim.tails import with_effective_size
from proxyrank.sim.world import World, lognormal_quantiles

# What the paper prints about its private archive. None of these is a ranking accuracy.
EXPERIMENTS = 262
MEDIAN_ARM = 2.25e6
NORTH_STAR_RELIABILITY = 0.104
MEDIAN_RELIABILITY = 0.759
EFFECTIVE_SIZE = 11.5  # between the archive's 10.0 and its simulation's 13.1
MEDIAN_ERROR_CORRELATION = 0.355
ALIGNMENT = 0.7
BASELINE_BIAS = -0.187
FUNNEL_COMPOSITES, OTHER_COMPOSITES = 35, 20

# What it does not print is our choice. Metrics are related by their depth in a shop's funnel.
DEPTHS = {
    "visits": 0.0,
    "searches": 0.1,
    "filter_uses": 0.15,
    "product_views": 0.25,
    "wishlist_adds": 0.35,
    "add_to_cart": 0.55,
    "checkouts_started": 0.7,
    "conversion": 0.8,
    "orders": 0.85,
    "items_ordered": 0.9,
    "app_opens": -0.1,
    "newsletter_clicks": -0.3,
    "revenue": 0.95,
    "items_kept": 1.0,
}
FUNNEL_METRICS = 10  # the first of them
SIZE_SPREAD = 1.0  # standard deviations: of log arm size,
SIGNAL_SPREAD = 0.8  # of the metrics' log signal-to-noise ratios,
RHO_SPREAD = 0.2  # of their ρ,
TEMPLATE_JITTER = 0.1  # and of log unit-level spreads and ties, from one experiment to another


@cache
def paper_world(catalog: int = 0) -> World:
    """The archive of "The Noise Is the Signal": 262 experiments, 14 metrics, 55 composites.

    It matches the descriptive figures that the paper prints. `catalog` seeds what the paper leaves
    open: which metrics each composite holds, and which are the reliable and the faithful ones.
    """
    rng = np.random.default_rng(catalog)
    depth = np.array(list(DEPTHS.values()))
    kinship = 0.8 * np.exp(-np.abs(depth - depth[:, None])) + 0.2 * np.eye(len(depth))
    composites, weights = _composites(rng)
    arm = lognormal_quantiles(SIZE_SPREAD, EXPERIMENTS)
    arm *= MEDIAN_ARM / np.median(arm)
    jitter = np.exp(TEMPLATE_JITTER * rng.standard_normal((2, EXPERIMENTS, len(depth) + 1)))
    error_sd, ties = np.sqrt(2 / arm)[:, None] * jitter[0], jitter[1, :, 1:] * np.exp(1.5 * depth)
    signal = np.exp(SIGNAL_SPREAD / 2 * rng.standard_normal(len(depth) + 1)) * np.sqrt(
        np.mean(2 / arm)
    )
    pattern = rng.standard_normal(len(depth))
    pattern = RHO_SPREAD * (pattern - pattern.mean()) / pattern.std()

    # Each of three knobs mostly moves one figure, so turning them in turn soon settles.
    tie, gain, level = 0.1, 1.0, 0.4
    for _ in range(5):
        errors = [
            Loadings(sd, within_unit(tie * row), kinship).covariance()
            for sd, row in zip(error_sd, ties, strict=True)
        ]
        sigma = Loadings(gain * signal, within_unit(level + pattern), kinship).covariance()
        templates = Estimates.from_covariance(0 * error_sd, np.array(errors), weights)
        world = World(
            ("profit", *DEPTHS), templates, 0 * signal, sigma, np.ones(1), EXPERIMENTS, composites
        )
        world = world.with_reliability(NORTH_STAR_RELIABILITY).with_alignment(ALIGNMENT)
        star, others = world.reliabilities[0], world.reliabilities[1:]
        limit = world.rho.values * np.sqrt(star * others)
        limit += world.error_correlation * np.sqrt((1 - star) * (1 - others))
        tie *= MEDIAN_ERROR_CORRELATION / np.median(world.error_correlation)
        gain *= np.sqrt((1 / np.median(others) - 1) / (1 / MEDIAN_RELIABILITY - 1))
        level += 1.2 * (np.mean(limit - world.rho.values) - BASELINE_BIAS)
    return with_effective_size(world, EFFECTIVE_SIZE)


def _composites(rng: np.random.Generator) -> tuple[tuple[str, ...], Array]:
    """Equal-weight sums of two to six metrics: first of funnel metrics, then of any."""
    names, members = list(DEPTHS), dict[tuple[int, ...], str]()
    while len(members) < FUNNEL_COMPOSITES + OTHER_COMPOSITES:
        funnel = len(members) < FUNNEL_COMPOSITES
        pool = FUNNEL_METRICS if funnel else len(names)
        parts = tuple(sorted(rng.choice(pool, rng.integers(2, 7), replace=False)))
        index = f"{'funnel' if funnel else 'broad'}_index_{len(members) + 1:02d}"
        members.setdefault(parts, "+".join(names[p] for p in parts) if len(parts) == 2 else index)
    weights = [np.isin(np.arange(-1, len(names)), parts) / len(parts) for parts in members]
    return tuple(members.values()), np.array(weights)


def bibaut_world(units: int = 5000) -> World:
    """The design of Bibaut et al. 2024, whose arms have 5,000 to 200,000 `units`.

    The true effects on S1 and S2 are independent, and τ_Y = -0.4 τ_S1 + 0.04 τ_S2.
    """
    if units < 1:
        raise InputError(f"`units` is {units}. An arm needs at least one.")
    sd = np.sqrt([0.01, 10, 25])
    unit_covariance = np.array([[1, 0.8, 0], [0.8, 1, -0.1], [0, -0.1, 1]]) * np.outer(sd, sd)
    templates = Estimates.from_covariance(np.zeros((1, 3)), 2 * unit_covariance[None] / units)
    loadings = np.array([[-0.4, 0.04], [1, 0], [0, 1]])
    sigma = 1e-3 * loadings @ loadings.T
    return World(("Y", "S1", "S2"), templates, np.zeros(3), sigma, np.ones(1), size=1000)
