"""A chosen proxy: what it predicts, when it ships, and its file."""

import json
import warnings
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import betaincinv

from proxyrank import storage
from proxyrank.archive import Archive, Array
from proxyrank.decisions.effect_model import EffectModel
from proxyrank.decisions.experience import Experience
from proxyrank.decisions.mixture import Mixture
from proxyrank.decisions.prediction import distance, north_star_effect
from proxyrank.decisions.readings import Readings, outer
from proxyrank.decisions.thresholds import ShipRule, Threshold, find_threshold, given_composite
from proxyrank.errors import InputError, listing
from proxyrank.estimators.blocks import MEMORY_CELLS, blocks
from proxyrank.models.priors import Priors
from proxyrank.progress import progress_bar

# Equally likely values of a sampling-error correlation that nobody has measured.
_SHAPE = Priors().error_concentration
UNKNOWN_CORRELATIONS = 2 * betaincinv(_SHAPE, _SHAPE, (np.arange(9) + 0.5) / 9) - 1


class ProxyWarning(UserWarning):
    """A proxy, or a prediction, that should not be taken at face value."""


@dataclass(frozen=True, eq=False, repr=False)
class Proxy:
    """A proxy of the north star. Make one with `choose`, or open one with `Proxy.load`.

    `weights` and `threshold` give a fixed rule for tests of the chosen `size`. `predict` weighs the
    same metrics anew for each experiment, by its own standard errors.
    """

    north_star: str
    metrics: list[str]
    can_rank: bool  # the archive's verdict,
    reason: str  # and its grounds
    size: float  # of a test, as a multiple of the archive's median
    cost: float  # the ship rule that was chosen with it
    probability: float | None
    weight: Array  # (metric,)
    quality: Array  # the composite's correlation with τ_y: posterior mean and 90% interval
    span: Array  # its lowest and highest reading in the archive
    standard_error: Array  # (metric,), in a test of that size
    error_correlation: Array  # the archive's mean, with the north star first
    knows_errors: bool  # if not, the north star's row of that matrix is a placeholder
    model: EffectModel
    experience: Experience
    recipes: dict[str, dict[str, float]]  # of the metrics that are composites
    lower_is_better: list[str]
    relative: bool | None

    @property
    def weights(self) -> pd.Series:
        """The composite is Σ weight × effect, in the north star's units."""
        return pd.Series(self.weight, pd.Index(self.metrics, name="metric"), name="weight")

    @property
    def caveat(self) -> str:
        """Why this proxy is not to be trusted; empty if the archive supports it."""
        if self.can_rank and self.quality[1] > 0:
            return ""
        unresolved = "Whether its own readings move with the north star's effects is unresolved."
        grounds = unresolved if self.can_rank else self.reason
        return f"This proxy is not established, so it decides nothing. {grounds}"

    @property
    def established(self) -> bool:
        return not self.caveat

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
        return find_threshold(*self._composite(), self.span, rule)

    def given_composite(self, values: Array) -> Mixture:
        """The true north-star effect at readings of the composite, in a test of the chosen size."""
        return given_composite(*self._composite(), values)

    def predict(
        self,
        new: Archive,
        *,
        cost: float | None = None,
        probability: float | None = None,
        use_north_star: bool = True,
    ) -> xr.Dataset:
        """The true north-star effect of each new experiment.

        Args:
            new: The experiments. Any metric may be missing, the north star too.
            cost, probability: In place of those given to `choose`.
            use_north_star: Whether to use a north-star reading, as an unbiased but noisy one.

        Returns:
            By `experiment`: the `mean`; the 90% interval, `lower` and `upper`; `p_positive`; the
            `decision`, which is ship, hold or cannot tell; the reading of the `composite`; and
            how the experiment lies `outside` the archive, if it does. `attrs` has `notes`, and
            `warnings`, which are also issued as `ProxyWarning`.
        """
        rule = self.rule(cost, probability)
        readings = self.read(new)
        readings = readings if use_north_star else readings.without_north_star()
        parts = list(blocks(len(readings.effect), 16 * (len(self.metrics) + 1), MEMORY_CELLS // 4))
        table = pd.concat(
            self._predictions(readings.take(rows), rule)
            for rows in progress_bar(parts, label="Predicting")
        )
        result = xr.Dataset(
            {name: ("experiment", np.array(column.tolist())) for name, column in table.items()},
            {"experiment": new.experiments},
            {"north_star": self.north_star, "rule": f"Ship when {rule}."},
        )
        result.attrs["notes"] = self._notes(new, readings)
        result.attrs["warnings"] = self._warnings(new, readings, result["outside"].values != "")
        for text in result.attrs["warnings"]:
            warnings.warn(text, ProxyWarning, stacklevel=2)
        return result

    def read(self, new: Archive) -> Readings:
        """The north star and this proxy's metrics, each the same way up as in the archive."""
        names = [self.north_star, *self.metrics]
        flipped = self._to_turn(new)
        recipes = {
            name: {part: -weight if part in flipped else weight for part, weight in recipe.items()}
            for name, recipe in self.recipes.items()
            if name not in new.candidates and set(recipe) <= set(new.metrics)
        }
        if recipes:
            new = new.with_composites(pd.DataFrame(recipes).T)
        readings = Readings.of(new, names).signed(np.where(np.isin(names, flipped), -1, 1))
        if not readings.seen[:, 1:].any():
            raise InputError(
                f"the new experiments measure none of the proxy's metrics. It needs "
                f"{listing(self.metrics)}, and they have {listing(new.metrics)}. Use the "
                "archive's names."
            )
        return readings

    def effect(self, readings: Readings) -> Mixture:
        """The distribution of each experiment's true north-star effect."""
        usual = [self.error_correlation]
        if not self.knows_errors and readings.unknown.any():
            usual = [np.array([[1, r], [r, 1]]) for r in UNKNOWN_CORRELATIONS]
        each = [north_star_effect(self.model, readings, readings.completed(u)) for u in usual]
        return Mixture(*np.concatenate(each, axis=-1))

    def composite(self, readings: Readings) -> Array:
        """Σ weight × effect; NaN where a metric that has weight is missing."""
        return np.where(self.weight == 0, 0, readings.effect[:, 1:]) @ self.weight

    def save(self, path: storage.StrPath) -> None:
        """Write JSON. A failed save leaves any earlier file as it was."""
        entries = storage.stamp("proxy") | asdict(self)
        lines = (
            f"  {json.dumps(name)}: {json.dumps(value, default=np.ndarray.tolist, allow_nan=False)}"
            for name, value in entries.items()
        )
        with storage.atomic(path) as scratch:
            scratch.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")

    @classmethod
    def load(cls, path: storage.StrPath) -> Self:
        """Open what `save` wrote."""
        saved = storage.load_json(path, "proxy")
        try:
            proxy = _restored(cls, saved)
            proxy._rehearse()
        except (IndexError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a whole proxy. Choose and save it again.") from error
        return proxy

    def __repr__(self) -> str:
        standing = f"quality {self.quality[0]:.2f}" if self.established else "NOT ESTABLISHED"
        return f"<Proxy of {self.north_star!r} from {listing(self.metrics, 3)}: {standing}>"

    def _to_turn(self, new: Archive) -> list[str]:
        """Metrics where lower is better, that were read as they stood. Arrays are left alone."""
        turned = new.settings.get("lower_is_better", self.lower_is_better)
        return [name for name in self.lower_is_better if name in set(new.metrics) - set(turned)]

    def _composite(self) -> tuple[EffectModel, float]:
        """The composite's own model, and its standard error."""
        errors = self.weight * self.standard_error
        sd = np.sqrt(errors @ self.error_correlation[1:, 1:] @ errors)
        return self.model.through(self.weight[None]), sd

    def _predictions(self, readings: Readings, rule: ShipRule) -> pd.DataFrame:
        effect = self.effect(readings)
        far = distance(self.model, readings, self.error_correlation)
        decision = np.where(rule.margin(effect) > 0, "ship", "hold")
        columns = {
            "mean": effect.mean,
            "lower": effect.quantile(0.05),
            "upper": effect.quantile(0.95),
            "p_positive": effect.probability_above(0),
            "decision": np.where(self.established & readings.seen.any(1), decision, "cannot tell"),
            "composite": self.composite(readings),
            "outside": self.experience.departures(readings, far, np.array(self.metrics)),
        }
        return pd.DataFrame(columns)

    def _notes(self, new: Archive, readings: Readings) -> list[str]:
        count, unknown = len(readings.effect), readings.unknown.any((1, 2)).sum()
        notes = []
        if turned := self._to_turn(new):
            notes.append(f"As in the archive, lower is taken as better for {listing(turned)}.")
        if used := readings.seen[:, 0].sum():
            notes.append(
                f"The reading of {self.north_star!r} itself was used in {used} of {count} "
                "experiments, as an unbiased but noisy one."
            )
        if unknown:
            remedy = "The archive's mean sampling-error correlations stand in for them."
            if not self.knows_errors:
                remedy = "So does the archive: the interval averages over the possible ones."
            notes.append(f"{unknown} of {count} experiments lack some covariances. {remedy}")
        return notes

    def _warnings(self, new: Archive, readings: Readings, outside: Array) -> list[str]:
        missing, names = ~readings.seen[:, 1:], np.array(new.experiments)
        lacked = listing(np.array(self.metrics)[missing.any(0)], 3)
        cases = {
            "Outside the archive's range, so the prediction extrapolates": outside,
            f"Predicted without some of {lacked}": missing.any(1),
            "Used to choose this proxy, so no test of it": self.experience.includes(readings),
        }
        found = [f"{text}: {listing(names[k], 3)}." for text, k in cases.items() if k.any()]
        if {self.relative, new.settings.get("relative")} == {True, False}:
            which = "The archive's" if self.relative else "The new"
            found.append(f"{which} effects were made relative and the others not: check the units.")
        if turned := set(new.settings.get("lower_is_better", [])) - set(self.lower_is_better):
            found.append(f"{listing(sorted(turned))} changed sign here, and not in the archive.")
        return [self.caveat, *found] if self.caveat else found

    def _rehearse(self) -> None:
        """Predict one experiment, which fails if the arrays do not fit together."""
        sd = np.r_[1, self.standard_error][None]
        self._predictions(Readings(0 * sd, sd, np.nan * outer(sd)), ShipRule())
        self.threshold()
        _ = self.weights


def _restored(kind: Any, saved: dict[str, Any]) -> Any:
    """A dataclass from its JSON."""

    def convert(kind: Any, value: Any) -> Any:
        if kind in (EffectModel, Experience):
            return _restored(kind, value)
        if kind in (Array, float):
            return np.asarray_chkfinite(value, float)[()]
        return value

    return kind(**{field.name: convert(field.type, saved[field.name]) for field in fields(kind)})
