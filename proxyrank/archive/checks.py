"""Checks on an archive's numbers: the impossible is refused, the unusable is set aside by name."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from proxyrank.archive import placeholders
from proxyrank.archive.estimates import Array
from proxyrank.archive.ledger import Cause, Exclusion, Fault
from proxyrank.errors import InputError, listing

# Room for rounding in a sampling-error correlation of exactly ±1.
CORRELATION_SLACK = 1e-6
CONSTANT = Fault("the sampling variance is zero: the metric is constant", Cause.CONSTANT)
PLACEHOLDER = Fault(
    "the effect or its variance looks like a placeholder, far beyond the metric's others",
    Cause.PLACEHOLDER,
)


class CovarianceError(InputError):
    """A covariance that no data could give. A reader uses `cell` to name the line."""

    cell: tuple[int, int]  # (experiment, metric)


@dataclass(frozen=True)
class Labels:
    """The names that messages use."""

    experiments: Sequence[str]
    metrics: Sequence[str]
    north_star: str

    def __post_init__(self) -> None:
        for kind, names in (("experiment", self.experiments), ("metric", self.metrics)):
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise InputError(f"{kind} {listing(repeated)} is named twice. Rename or drop one.")
        if self.north_star not in self.metrics:
            raise InputError(
                f"the north star {self.north_star!r} is not among the metrics. "
                f"Choose one of {listing(self.metrics)}."
            )

    @property
    def star(self) -> int:
        return self.metrics.index(self.north_star)

    def cell(self, experiment: int, metric: int) -> str:
        return f"{self.metrics[metric]!r} in experiment {self.experiments[experiment]!r}"

    def exclusions(self, cells: Array, fault: Fault) -> list[Exclusion]:
        return [
            Exclusion(self.experiments[k], self.metrics[m], *fault) for k, m in np.argwhere(cells)
        ]


def usable_cells(effect: Array, variance: Array, labels: Labels) -> tuple[Array, list[Exclusion]]:
    """Which cells can be used. Whatever lies under a missing effect is ignored."""
    measured = ~np.isnan(effect)
    for k, m in np.argwhere(measured & (variance < 0))[:1]:
        raise InputError(
            f"variance of {labels.cell(k, m)} is {variance[k, m]:g}; a variance cannot be "
            "negative. Correct it, or mark the effect as missing."
        )
    usable, exclusions = measured, []
    for fault, cells in {
        Fault("the effect is infinite", Cause.INFINITE): np.isinf(effect),
        Fault("the sampling variance is missing or infinite", Cause.NO_VARIANCE): ~np.isfinite(
            variance
        ),
        CONSTANT: variance == 0,
        PLACEHOLDER: placeholders.among_effects(effect, variance),
    }.items():
        exclusions += labels.exclusions(usable & cells, fault)
        usable = usable & ~cells
    return usable, exclusions


def check_covariances(covariance: Array, variance: Array, labels: Labels, other: int) -> None:
    """Refuse covariances (experiment, metric) with metric `other` that no data could give."""
    with np.errstate(invalid="ignore"):
        correlation = covariance / np.sqrt(variance) / np.sqrt(variance[:, [other]])
    for k, m in np.argwhere(np.abs(correlation) > 1 + CORRELATION_SLACK)[:1]:
        error = CovarianceError(
            f"covariance of {labels.cell(k, m)} with {labels.metrics[other]!r} is "
            f"{covariance[k, m]:g}, a sampling-error correlation of {correlation[k, m]:.4g}; it "
            "must lie within ±1. Check that it is the covariance of the two estimated effects, in "
            "the units of their variances."
        )
        error.cell = (k, m)
        raise error


def check_matrices(covariance: Array, variance: Array, labels: Labels) -> None:
    """Refuse matrices Ω_k that are not symmetric or have an impossible 2×2 block."""
    for k, (matrix, sd) in enumerate(zip(covariance, np.sqrt(variance), strict=True)):
        correlation = matrix / sd / sd[:, None]
        for _, other in np.argwhere(np.abs(correlation) > 1 + CORRELATION_SLACK)[:1]:
            check_covariances(covariance[:, :, other], variance, labels, other)
        for m, other in np.argwhere(np.abs(correlation - correlation.T) > CORRELATION_SLACK)[:1]:
            raise InputError(
                f"covariance of {labels.cell(k, m)} with {labels.metrics[other]!r} is given as "
                f"both {matrix[m, other]:g} and {matrix[other, m]:g}. Make the matrix symmetric."
            )


def unknown_covariances(covariance: Array, usable: Array, labels: Labels) -> list[Exclusion]:
    """Cells that lack a covariance with the north star, in an archive that has others."""
    paired = usable & usable[:, [labels.star]]
    paired[:, labels.star] = False
    unknown = paired & np.isnan(covariance)
    if unknown.sum() == paired.sum():
        return []
    reason = "the covariance with the north star is unknown: left out of estimators that need it"
    return labels.exclusions(unknown, Fault(reason, Cause.UNKNOWN_COVARIANCE))


def knows_every_pair(covariance: Array, usable: Array) -> bool:
    """Whether any two metrics measured together have a covariance in at least one experiment."""
    together = usable.T.astype(np.float32) @ usable > 0
    return bool((together <= ~np.isnan(covariance).all(axis=0)).all())
