"""A chosen proxy: its composite, its ship rule, and what it can be asked."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import betaincinv

from proxyrank import storage
from proxyrank.archive import Archive, Array, Settings
from proxyrank.archive.sampling_errors import outer
from proxyrank.decisions import conditioning, deciding, monitoring, proxy_file, proxy_summary
from proxyrank.decisions.drift import Movements, UsualMovement
from proxyrank.decisions.effect_model import EffectModel
from proxyrank.decisions.failures import Failure, covered
from proxyrank.decisions.guardrails import Guardrails, merged
from proxyrank.decisions.matching import read_like, signs
from proxyrank.decisions.mixture import Mixture
from proxyrank.decisions.power import power_analysis
from proxyrank.decisions.prediction import north_star_effect, north_star_reading
from proxyrank.decisions.readings import Readings
from proxyrank.decisions.selection import ABOUT_AS_GOOD, Step
from proxyrank.decisions.thresholds import ShipRule, Threshold, find_threshold, given_composite
from proxyrank.decisions.training_range import TrainingRange, TrainingTests
from proxyrank.errors import InputError, listing
from proxyrank.estimators.blocks import MEMORY_CELLS, blocks

# Equally likely values, under a Beta(2, 2), of a sampling-error correlation that nobody measured.
UNKNOWN_CORRELATIONS = 2 * betaincinv(2, 2, (np.arange(9) + 0.5) / 9) - 1


class ProxyWarning(UserWarning):
    """A proxy, or a prediction, that should not be taken at face value."""


@dataclass(frozen=True, eq=False, repr=False)
class Proxy:
    """A proxy of the north star. Make one with `choose`, or open one with `Proxy.load`.

    `weights` and `threshold` give a fixed rule for tests of the chosen `size`. `predict` weighs the
    same metrics anew for each experiment, by its own standard errors.

    The arrays among the fields are turned as an archive is, so that higher is better. `weights`,
    `formula`, `recipes` and all results apply to the metrics as measured.
    """

    north_star: str
    metrics: list[str]
    can_rank: bool  # the archive's verdict,
    reason: str  # and its grounds
    # The options of `choose`.
    candidates: list[str] | None
    size: float
    nonnegative: bool
    max_metrics: int | None
    cost: float
    probability: float | None
    guardrails: dict[str, float]
    # The composite. None marks what release 0.1.0 did not record, or the archive did not know.
    weight: Array  # (metric,)
    share: Array | None  # (metric,)
    recipes: dict[str, dict[str, float]]  # of the metrics that are themselves composites
    quality: Array  # its correlation with τ_y: posterior mean and 90% interval
    steps: list[Step]
    span: Array  # its lowest and highest reading in the archive
    failures: list[Failure]
    # A test of the chosen size.
    units: float | None  # in two equal arms together
    north_star_error: float | None
    standard_error: Array  # (metric,)
    error_correlation: Array  # the archive's mean, with the north star first
    knows_errors: bool  # if not, the north star's row of that matrix is a placeholder
    # The archive.
    settings: Settings
    model: EffectModel
    training: TrainingRange
    tests: TrainingTests
    movement: UsualMovement | None

    @property
    def weights(self) -> pd.Series:
        """The composite is Σ weight × effect as measured: a gain, in the north star's units."""
        weight = self.weight * signs(self.settings, self.metrics) + 0.0
        return pd.Series(weight, pd.Index(self.metrics, name="metric"), name="weight")

    @property
    def formula(self) -> pd.Series:
        """The weights that are not zero, with each composite of the archive written out."""
        terms = [
            weight * pd.Series(self.recipes.get(str(name), {name: 1.0}))
            for name, weight in self.weights.items()
        ]
        total = pd.concat(terms).groupby(level=0, sort=False).sum()
        return total[total != 0].rename("weight").rename_axis("metric")

    @property
    def lower_is_better(self) -> list[str]:
        return list(self.settings.lower_is_better or ())

    @property
    def sign(self) -> float:
        """-1 if a gain is a fall in the north star, and 1 if it is a rise."""
        return float(signs(self.settings, [self.north_star])[0])

    @property
    def smallest(self) -> list[str]:
        """The fewest of the `steps` that make a composite about as good as this one."""
        enough = [step.quality >= ABOUT_AS_GOOD * self.quality[0] for step in self.steps]
        if not any(enough):
            return self.metrics
        return [step.metric for step in self.steps[: enough.index(True) + 1]]

    @property
    def caveat(self) -> str:
        """Why this proxy is not to be trusted; empty if the archive supports it."""
        if ongoing := [failure for failure in self.failures if failure.ongoing]:
            grounds = f"It fails {ongoing[0]}: choose again with `--since {ongoing[0].since}`."
        elif not self.can_rank:
            grounds = self.reason
        elif self.quality[1] <= 0:
            grounds = "Whether its own readings move with the north star's effects is unresolved."
        else:
            return ""
        return f"This proxy is not established, so it decides nothing. {grounds}"

    @property
    def established(self) -> bool:
        return not self.caveat

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of `choose` that made it."""
        names = ("candidates", "size", "nonnegative", "max_metrics", "cost", "probability")
        return {name: getattr(self, name) for name in (*names, "guardrails")}

    def rule(self, cost: float | None = None, probability: float | None = None) -> ShipRule:
        """The ship rule given to `choose`, with any part replaced that is given here."""
        cost = self.cost if cost is None else cost
        return ShipRule(cost, self.probability if probability is None else probability).check()

    def threshold(self, cost: float | None = None, probability: float | None = None) -> Threshold:
        """The composite's reading above which to ship, in a test of the chosen size.

        Args:
            cost, probability: In place of those given to `choose`.
        """
        rule = self.rule(cost, probability)
        if self.caveat:
            return Threshold(None, f"No threshold exists. {self.caveat}")
        return self.threshold_regardless(rule)

    def predict(
        self,
        new: Archive,
        *,
        cost: float | None = None,
        probability: float | None = None,
        guardrails: Guardrails | None = None,
        use_north_star: bool = False,
    ) -> xr.Dataset:
        """The true north-star effect of each new experiment, and what to do with it.

        Args:
            new: The experiments. Any metric may be missing, the north star too.
            cost, probability: In place of those given to `choose`.
            guardrails: The largest harm to accept in some metrics, beside those given to `choose`.
            use_north_star: Use a north-star reading too. It must be unbiased, as revenue to date
                is not for a year's revenue.

        Returns:
            By `experiment`: the effect's `mean`; its 90% interval, `lower` and `upper`;
            `p_positive`; the `decision`, which is ship, hold, blocked, cannot tell or invalid,
            and any `reason` for it; the reading of the `composite`, with `composite_se`; and how
            the experiment lies `outside` the archive, if it does. Invalid tests come last.
            `attrs` has `notes`, and `warnings`, which are also issued as `ProxyWarning`.
        """
        rule, guardrails = self.rule(cost, probability), merged(self.guardrails, guardrails, new)
        result = deciding.predict(self, new, rule, guardrails, use_north_star)
        for text in result.attrs["warnings"]:
            warnings.warn(text, ProxyWarning, stacklevel=2)
        return result

    def check(self, matured: Archive) -> xr.Dataset:
        """Whether the proxy still holds, in tests that came after it was chosen.

        Give it all such tests each time. It may be run as often as you like.

        Args:
            matured: The tests. Those without a north star show only whether the metrics still
                move together. Those that chose the proxy are passed over.

        Returns:
            By `experiment`, in order of date: the north-star effect that was `promised` and
            `delivered`; the `residual`, as a normal score; whether it was `covered` by its 90%
            interval; whether the proxy `ships` it; and the `evidence` so far that the proxy is
            broken. By `metric`: its share of the `blame`, and whether it has `drifted`.
            `attrs` has the `status` (holds, broken or too few), the `suspect` metric or an empty
            text, the launches' `promised` and `delivered` gains, `coverage` and `notes`.
        """
        return monitoring.check(self, matured)

    def power(
        self,
        effect: float | None = None,
        *,
        size: float | None = None,
        units: float | None = None,
        power: float = 0.8,
        alpha: float = 0.05,
        units_per_day: float | None = None,
        median_units: float | None = None,
    ) -> xr.Dataset:
        """How large a test must be for its composite to be significantly above zero.

        Args:
            effect: The north star's true gain, which the test should detect.
            size, units: A given test, as a multiple of the archive's median or in two equal arms
                together. By default, one of the size that the proxy was chosen for.
            power, alpha: The chance of detection, and the two-sided significance level.
            units_per_day: The traffic, which turns units into days.
            median_units: Those in the archive's median test, if the archive did not record them.

        Returns:
            By `measure`, the proxy and the north star: the `smallest_effect` that the given test
            detects, and the `false_alarm` rate among changes with no gain. With an effect, also
            the given test's `power`, and the `size`, `units` and `days` needed, which are infinite
            if none are enough. `attrs` has the proxy's `ceiling` on power, the `enough_units` that
            come near it, and the `floor` on what any size detects.
        """
        return power_analysis(
            self,
            effect,
            size=size,
            units=units,
            power=power,
            alpha=alpha,
            units_per_day=units_per_day,
            median_units=median_units,
        )

    def save(self, path: storage.StrPath) -> None:
        """Write JSON. A failed save leaves any earlier file as it was."""
        proxy_file.write(self, path)

    @classmethod
    def load(cls, path: storage.StrPath) -> Self:
        """Open what `save` wrote."""
        saved = storage.load_json(path, "proxy")
        try:
            proxy = proxy_file.restored(cls, saved)
            proxy._rehearse()
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a whole proxy. Choose and save it again.") from error
        return proxy

    def __repr__(self) -> str:
        standing = f"quality {self.quality[0]:.2f}" if self.established else "NOT ESTABLISHED"
        return f"<Proxy of {self.north_star!r} from {listing(self.metrics, 3)}: {standing}>"

    def _repr_html_(self) -> str:
        return proxy_summary.to_html(self)

    # What follows serves the rest of the package, and takes readings in which higher is better.

    def read(self, new: Archive, *, north_star: bool) -> Readings:
        """This proxy's metrics in new experiments, after the north star if that is wanted."""
        names = [self.north_star if north_star else None, *self.metrics]
        readings = read_like(self.settings, names, self.recipes, new)
        if not readings.seen[:, 1:].any():
            raise InputError(
                f"the new experiments measure none of the proxy's metrics. It needs "
                f"{listing(self.metrics)}, and they have {listing(new.metrics)}. Use the "
                "archive's names."
            )
        return readings

    def fails_in(self, archive: Archive) -> Array:
        """Which experiments lie in one of its `failures`."""
        return covered(self.failures, archive)

    def was_chosen_by(self, archive: Archive, readings: Readings) -> Array:
        return self.tests.includes(archive.experiments, readings, self.composite(readings))

    def in_blocks(self, readings: Readings) -> list[Readings]:
        """As many experiments at a time as memory allows."""
        width = (len(self.metrics) + 1) * max(16, len(self.metrics))
        return [readings.take(k) for k in blocks(len(readings.effect), width, MEMORY_CELLS // 4)]

    def effect(self, readings: Readings) -> Mixture:
        """The distribution of each experiment's true north-star effect."""
        return self._infer(north_star_effect, readings)

    def north_star_reading(self, readings: Readings) -> Mixture:
        """The distribution of each experiment's measured north-star effect, given the others."""
        return self._infer(north_star_reading, readings)

    def composite(self, readings: Readings) -> Readings:
        """The north star and the composite, which is NaN where a metric with weight is missing."""
        correlation = np.where(readings.unknown, self.error_correlation, readings.correlation)
        return conditioning.summed_readings(readings, np.nan_to_num(correlation), self.weight)

    @property
    def composite_model(self) -> EffectModel:
        return self.model.through(self.weight[None])

    @property
    def composite_error(self) -> float:
        """The composite's standard error in a test of the chosen size."""
        errors = self.weight * self.standard_error
        return float(np.sqrt(errors @ self.error_correlation[1:, 1:] @ errors))

    def given_composite(self, values: Array) -> Mixture:
        """The north star's true gain at readings of the composite, in a test of the chosen size."""
        return given_composite(self.composite_model, self.composite_error, values)

    def threshold_regardless(self, rule: ShipRule) -> Threshold:
        """The threshold, whether or not the proxy is established."""
        model, sd = self.composite_model, self.composite_error
        return find_threshold(model, sd, self.span, rule, self.sign < 0)

    def movements(self, readings: Readings) -> Movements:
        slope = self.composite_model.slope * self.weight if self.nonnegative else self.model.slope
        return Movements.of(self.model, slope, readings, self.error_correlation)

    def _infer(self, infer: conditioning.Inference, readings: Readings) -> Mixture:
        usual = [self.error_correlation]
        if not self.knows_errors and readings.unknown.any():
            usual = [np.array([[1, r], [r, 1]]) for r in UNKNOWN_CORRELATIONS]
        # Weighing the metrics anew could make a weight negative, so that option fixes them.
        each = [
            conditioning.from_composite(infer, self.model, self.weight, readings, correlation)
            if self.nonnegative
            else infer(self.model, readings, correlation)
            for correlation in map(readings.completed, usual)
        ]
        return Mixture(*np.concatenate(each, axis=-1))

    def _rehearse(self) -> None:
        """Predict one experiment, which fails if the arrays do not fit together."""
        sd = np.r_[1, self.standard_error][None]
        deciding.estimates(self, Readings(0 * sd, sd, np.nan * outer(sd)), ShipRule())
        self.threshold()
        proxy_summary.metrics_table(self)
