"""The labelled archive."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from proxyrank import storage
from proxyrank.archive import arms, checks, display, ledger, migration
from proxyrank.archive.estimates import Array, Estimates, Level
from proxyrank.archive.ledger import Cause, Exclusion
from proxyrank.archive.settings import Settings
from proxyrank.errors import InputError, listing, without_escapes

MIN_EXPERIMENTS = 3

CELL = ("experiment", "metric")
MATRIX = (*CELL, "other_metric")


@dataclass(frozen=True, eq=False, repr=False)
class Archive:
    """Past experiments: effects on each metric, and what is known of their sampling errors.

    Make one with `read_archive`, `summarize` or `Archive.from_arrays`. Each entry along the
    `experiment` dimension compares one treatment arm with its control. Entries that share a control
    have the same `parent`, an attribute like `date` or `domain`.
    """

    data: xr.Dataset

    @classmethod
    def from_arrays(
        cls,
        effect: ArrayLike,
        covariance: ArrayLike | None = None,
        *,
        metrics: Sequence[str],
        north_star: str,
        variance: ArrayLike | None = None,
        experiments: Sequence[str] | None = None,
        attributes: Mapping[str, ArrayLike] | None = None,
        exclusions: Iterable[Exclusion] = (),
        settings: Mapping[str, Any] | None = None,
    ) -> Self:
        """Check and label arrays, in which NaN means not measured, or not known.

        Args:
            effect: Estimated effects, (experiment, metric).
            covariance: The matrices Ω_k, (experiment, metric, metric), which may be singular. With
                `variance`, each metric's covariance with the north star, (experiment, metric).
            metrics: The metrics' names, the north star's among them.
            north_star: The metric that the others should track.
            variance: Sampling variances, (experiment, metric), in place of whole matrices.
            experiments: The experiments' names. They are numbered by default.
            attributes: One value per experiment, under names such as `date`, `domain` or `parent`.
                `treatment_units` and `control_units`, or `degrees_of_freedom`, say how well Ω_k
                itself is known.
            exclusions: What was left out on the way here.
            settings: How the numbers were made, as values that JSON can hold.
        """
        effect = _checked_array("effect", effect, (*np.shape(effect)[:1], len(metrics)))
        names = range(1, len(effect) + 1) if experiments is None else experiments
        labels = checks.Labels(_plain(names), _plain(metrics), *_plain([north_star]))
        _checked_array("effect", effect, (len(labels.experiments), len(metrics)))
        variables, dropped = _checked_variables(effect, covariance, variance, labels)
        coords: dict[str, Any] = {"experiment": labels.experiments, "metric": labels.metrics}
        for name, values in {"parent": labels.experiments, **(attributes or {})}.items():
            column = np.asarray(values)
            is_text = column.dtype.kind == "U"
            coords[name] = ("experiment", np.array(_plain(column), str) if is_text else column)
        attrs = {"north_star": labels.north_star, "settings": json.dumps(dict(settings or {}))}
        variables |= ledger.to_variables([*exclusions, *dropped])
        return cls(xr.Dataset(variables, coords, attrs))

    @classmethod
    def load(cls, path: storage.StrPath) -> Self:
        """Open what `save` wrote."""
        data = storage.load_netcdf(path, "archive").to_dataset().drop_encoding()
        try:
            archive = cls(migration.upgraded(data))
            archive._check_whole()
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise storage.damaged(path, "archive") from error
        return archive

    def save(self, path: storage.StrPath) -> None:
        """Write a netCDF file. A failed save leaves any earlier file as it was."""
        storage.save_netcdf(self.data, path, "archive")

    @property
    def north_star(self) -> str:
        return str(self.data.attrs["north_star"])

    @cached_property
    def settings(self) -> Settings:
        """How the numbers were made; `covariance_source` says where Ω came from."""
        return Settings.from_json(storage.plain_text(json.loads(self.data.attrs["settings"])))

    @property
    def experiments(self) -> list[str]:
        return self.data["experiment"].values.tolist()

    @property
    def metrics(self) -> list[str]:
        """The metrics that are stored, north star first: the order of `estimates`."""
        return self.data["metric"].values[self._order].tolist()

    @property
    def composites(self) -> list[str]:
        return self.data["composite"].values.tolist() if "weights" in self.data else []

    @property
    def candidates(self) -> list[str]:
        return self.metrics[1:] + self.composites

    @property
    def level(self) -> Level:
        """How much of Ω_k is known: `full`, `pairs` with the north star, or `variances`."""
        return self.estimates.level

    @property
    def effect(self) -> xr.DataArray:
        """Estimated effects (experiment, metric), composites included."""
        return self._with_composites("effect")

    @property
    def variance(self) -> xr.DataArray:
        """Their sampling variances (experiment, metric)."""
        return self._with_composites("variance")

    @property
    def north_star_covariance(self) -> xr.DataArray:
        """Their sampling covariances with the north star (experiment, metric)."""
        return self._with_composites("north_star_covariance")

    @property
    def exclusions(self) -> pd.DataFrame:
        """Every experiment or cell that was left out, and why."""
        columns = Exclusion._fields[:3]
        return pd.DataFrame({c: self.data[f"excluded_{c}"].values.astype(str) for c in columns})

    @cached_property
    def ledger(self) -> list[Exclusion]:
        """The lines of `exclusions` as records, each with its `Cause`."""
        return ledger.from_variables(self.data)

    @property
    def exclusions_by_cause(self) -> pd.DataFrame:
        """A row per cause, commonest first: how many `lines`, which `experiments` and `metrics`."""
        return ledger.by_cause(self.ledger)

    @property
    def invalid(self) -> list[Exclusion]:
        """A line for each test or arm that failed a check, and so has no entry in the archive."""
        present = {*self.experiments, *self.data["parent"].values.tolist(), ""}
        no_failure = (*ledger.PARTS_OF_TESTS, Cause.NO_DATE)
        lines: dict[str, Exclusion] = {}
        for line in sorted(self.ledger, key=lambda line: bool(line.metric)):
            if line.experiment not in present and line.cause not in no_failure:
                lines.setdefault(line.experiment, line)
        return list(lines.values())

    @property
    def parents(self) -> Array:
        """A code per experiment, equal for arms that share a control. Resample these whole."""
        return pd.factorize(self.data["parent"].values)[0]

    @cached_property
    def estimates(self) -> Estimates:
        """The numbers without their labels, north star first."""
        order = self._order
        cells = (
            self.data[name].values[:, order]
            for name in ("effect", "variance", "north_star_covariance")
        )
        full = "covariance" in self.data and checks.knows_every_pair(
            self.data["covariance"].values, self.data["effect"].notnull().values
        )
        covariance = self._matrices("covariance") if full else None
        weights = self.data["weights"].values[:, order] if self.composites else None
        effect, variance, cross = cells
        return Estimates(effect, variance, cross, covariance, weights, **self._design)

    @property
    def known_covariance(self) -> Array:
        """Ω_k at any level, north star first, with NaN for each entry that is not known."""
        if "covariance" in self.data:
            return self._matrices("covariance")
        variance, cross = self.estimates.variance, self.estimates.north_star_covariance
        matrices = np.where(np.eye(variance.shape[1], dtype=bool), variance[:, None], np.nan)
        matrices[:, 0] = matrices[:, :, 0] = cross
        return matrices

    @cached_property
    def folds(self) -> Estimates | None:
        """The estimates from disjoint folds of each experiment's units, on a leading axis."""
        if "fold_effect" not in self.data:
            return None
        effect = self.data["fold_effect"].values[..., self._order]
        covariance = self._matrices("fold_covariance")
        design = dict(self._design)
        if "degrees_of_freedom" in design:  # each fold has its share of the units
            units = (design["degrees_of_freedom"] + 2) / len(effect)
            design["degrees_of_freedom"] = np.maximum(units - 2, 1)
        design = {name: np.broadcast_to(v, effect.shape[:-1]) for name, v in design.items()}
        return Estimates.from_covariance(effect, covariance, self.estimates.weights, **design)

    def with_folds(self, effect: ArrayLike, covariance: ArrayLike) -> Self:
        """Add effects (fold, experiment, metric) and their Ω_k, metrics in the order given."""
        shape = (*np.shape(effect)[:1], *self.data["effect"].shape)
        effect = _checked_array("effect", effect, shape)
        covariance = _checked_array("covariance", covariance, (*shape, shape[-1]))
        usable = np.isfinite(effect) & (np.diagonal(covariance, axis1=-2, axis2=-1) > 0)
        usable &= self.data["effect"].notnull().values
        data = self.data.assign(
            fold_effect=(("fold", *CELL), np.where(usable, effect, np.nan)),
            fold_covariance=(("fold", *MATRIX), _blank_unusable(covariance, usable)),
        )
        return replace(self, data=data)

    def with_composites(self, weights: pd.DataFrame) -> Self:
        """Add candidates that are weighted sums: a row per composite, a column per metric."""
        if self.level != "full":
            raise InputError(
                "composites need the sampling covariances between candidates, which this archive "
                "lacks. Build it from unit-level rows with `summarize`."
            )
        if unknown := [name for name in weights.columns if name not in self.metrics[1:]]:
            raise InputError(
                f"{listing(unknown)} cannot be part of a composite. "
                f"Choose from {listing(self.metrics[1:])}."
            )
        names = self.composites + [str(name) for name in weights.index]
        checks.Labels(self.experiments, self.metrics + names, self.north_star)
        rows = weights.reindex(columns=self.data["metric"].values).fillna(0).to_numpy(float)
        if faulty := list(weights.index[~(np.isfinite(rows).all(1) & rows.any(1))]):
            raise InputError(f"composite {listing(faulty)} needs finite weights, not all zero.")
        if self.composites:
            rows = np.vstack([self.data["weights"].values, rows])
        data = self.data.drop_vars(["weights", "composite"], errors="ignore")
        data = data.assign(weights=(("composite", "metric"), rows))
        return replace(self, data=data.assign_coords(composite=names))

    def with_exclusions(self, lines: Iterable[Exclusion]) -> Self:
        """Add lines to the ledger."""
        variables = ledger.to_variables([*self.ledger, *lines])
        return replace(self, data=self.data.drop_dims("exclusion").assign(variables))

    def take(self, experiments: ArrayLike) -> Self:
        """Keep some experiments, by position or by a mask."""
        kept = self.data.isel(experiment=np.asarray(experiments))
        # Otherwise the ledger's lines about the others would make them look invalid.
        names = ("experiment", "parent")
        before, after = (np.concatenate([data[n] for n in names]) for data in (self.data, kept))
        gone = np.setdiff1d(before, after)
        lines = ~np.isin(self.data["excluded_experiment"].values, gone)
        return replace(self, data=kept.isel(exclusion=lines))

    def attribute(self, name: str) -> Array:
        """Each experiment's `date`, `domain` or other attribute, or an error that says why not."""
        known = [str(n) for n, values in self.data.coords.items() if values.dims == CELL[:1]]
        if name in known:
            return self.data[name].values
        for line in self.ledger:
            if line.cause is Cause.UNUSABLE_ATTRIBUTE and line.metric == name:
                raise InputError(f"the archive has no usable {name!r}, because {line.reason}.")
        raise InputError(
            f"the archive has no attribute {name!r}; it has {listing(known, 20)}. Add the column "
            "to the table, or carry it with `summarize --attribute`."
        )

    def check_rankable(self) -> None:
        """Refuse an archive too small for any estimator."""
        if not self.candidates:
            raise InputError(f"{self.north_star!r} is the only metric. Add a candidate.")
        count = int(np.isfinite(self.estimates.effect[:, 0]).sum())
        if count < MIN_EXPERIMENTS:
            total = len(self.experiments) + len(self.invalid)
            lost = [line for line in self.ledger if line.metric == self.north_star] + self.invalid
            why = Counter(line.reason for line in lost).most_common(1)
            raise InputError(
                f"too few experiments: the north star {self.north_star!r} is usable in {count}, "
                f"of {total}, and ranking needs at least {MIN_EXPERIMENTS}. "
                + (f"The commonest reason is that {why[0][0]}. " if why else "")
                + "Add experiments, or see the exclusions for what was left out."
            )

    def __repr__(self) -> str:
        return (
            f"<Archive: {len(self.experiments)} experiments, {len(self.candidates)} candidates, "
            f"north star {self.north_star!r}, covariance: {self.level}, "
            f"{self.data.sizes['exclusion']} exclusions>"
        )

    def _repr_html_(self) -> str:
        return display.to_html(self)

    @cached_property
    def _order(self) -> Array:
        return np.argsort(self.data["metric"].values != self.north_star, kind="stable")

    @cached_property
    def _design(self) -> dict[str, Any]:
        """The fields of `Estimates` that have one value per experiment."""
        names = ("treatment_units", "control_units", "control_share", "degrees_of_freedom")
        treated, control, share, freedom = (
            self.data[name].values.astype(float) if name in self.data else None for name in names
        )
        if treated is not None and control is not None:
            # Sizes alone will do if units vary alike in both arms.
            share = treated / (treated + control) if share is None else share
            if freedom is None:
                freedom = arms.degrees_of_freedom(treated, control, share)
        if freedom is not None:
            freedom = np.where(np.isnan(freedom), np.inf, freedom)
        fields = {"parent": self.parents, "control_share": share, "degrees_of_freedom": freedom}
        return {name: values for name, values in fields.items() if values is not None}

    def _check_whole(self) -> None:
        """Read every part of a loaded archive, which fails if one is missing or impossible."""
        labels = checks.Labels(self.experiments, self.metrics, self.north_star)
        _ = self.settings, self.ledger, self.folds
        effect, variance = self.estimates.effect, self.estimates.variance
        if not (np.isnan(effect) | (np.isfinite(effect + variance) & (variance > 0))).all():
            raise ValueError("an effect lacks its variance")
        checks.check_covariances(self.estimates.north_star_covariance, variance, labels, 0)

    def _matrices(self, name: str) -> Array:
        values = self.data[name].values
        # Large archives should not pay for a copy when the north star is already first.
        return values[..., self._order[:, None], self._order] if self._order[0] else values

    def _with_composites(self, name: str) -> xr.DataArray:
        stored = self.data[name]
        if not self.composites:
            return stored
        values = getattr(self.estimates.expanded, name)[:, -len(self.composites) :]
        coords = {"experiment": self.experiments, "metric": self.composites}
        return xr.concat([stored, xr.DataArray(values, coords, CELL)], "metric", coords="minimal")


def _plain(names: Iterable[object]) -> list[str]:
    return [without_escapes(str(name)) for name in names]


def _checked_array(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    array = np.asarray(values, dtype=float)
    if array.shape != shape:
        raise InputError(
            f"`{name}` has shape {array.shape}, and the experiments and metrics call for {shape}. "
            "Put experiments before metrics, and name every metric."
        )
    return array


def _blank_unusable(covariance: Array, usable: Array) -> Array:
    return np.where(usable[..., :, None] & usable[..., None, :], covariance, np.nan)


def _checked_variables(
    effect: Array, covariance: ArrayLike | None, variance: ArrayLike | None, labels: checks.Labels
) -> tuple[dict[str, Any], list[Exclusion]]:
    matrices = None
    if variance is not None:
        variance = _checked_array("variance", variance, effect.shape)
        cross = np.full(effect.shape, np.nan) if covariance is None else covariance
        cross = _checked_array("covariance", cross, effect.shape)
    elif covariance is not None:
        matrices = _checked_array("covariance", covariance, (*effect.shape, effect.shape[1]))
        variance = np.diagonal(matrices, axis1=1, axis2=2)
    else:
        raise InputError("effects need their sampling errors. Pass `covariance` or `variance`.")

    usable, exclusions = checks.usable_cells(effect, variance, labels)
    variance = np.where(usable, variance, np.nan)
    variables: dict[str, Any] = {}
    if matrices is not None:
        matrices = _blank_unusable(matrices, usable)
        checks.check_matrices(matrices, variance, labels)
        for matrix in matrices:  # an entry given on one side of the diagonal is known
            np.copyto(matrix, matrix.T.copy(), where=np.isnan(matrix))
        cross = matrices[:, :, labels.star]
        between = np.triu(~np.isnan(matrices).all(axis=0), 1)
        between[labels.star] = between[:, labels.star] = False
        if between.any() or checks.knows_every_pair(matrices, usable):
            variables["covariance"] = (MATRIX, matrices)
    cross = np.where(usable & usable[:, [labels.star]], cross, np.nan)
    cross[:, labels.star] = variance[:, labels.star]
    checks.check_covariances(cross, variance, labels, labels.star)
    variables["effect"] = (CELL, np.where(usable, effect, np.nan))
    variables["variance"] = (CELL, variance)
    variables["north_star_covariance"] = (CELL, cross)
    return variables, exclusions + checks.unknown_covariances(cross, usable, labels)
