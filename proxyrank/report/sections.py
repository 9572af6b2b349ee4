"""The sections below the first screen. To add one, write a function and list it in `SECTIONS`."""

import json
import platform
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.metadata import version
from typing import Any

import pandas as pd

from proxyrank import diagnostics, models
from proxyrank.errors import InputError
from proxyrank.models import MAX_RHAT, MIN_ESS
from proxyrank.ranking import CLASSICAL, POSTERIOR
from proxyrank.report import decisions, tables, wording
from proxyrank.report.blocks import Alert, Block, Bullets, Heading, Picture, Table
from proxyrank.report.case import Case
from proxyrank.report.plots import checks, effects, ranking
from proxyrank.report.plots import diagnostics as diagnostic_plots

Section = Callable[[Case], Iterable[Block]]

ON_THE_FOREST = ["ols_r", "re_rho", "tc_rho"]
MOST_EXCLUSIONS = 5000

LEVELS = {
    "full": "The archive knows the sampling covariance between every two metrics.",
    "pairs": "The archive knows each candidate's sampling covariance with the north star, and "
    "none between candidates.",
    "variances": "The archive knows sampling variances only. An unknown covariance is never taken "
    "as zero: the posterior carries it as uncertainty.",
}


def estimates(case: Case) -> Iterator[Block]:
    yield (
        f"The {case.settings['model']} model's posterior, beside the classical estimators. "
        "ols_r is the plain correlation of the measured effects; re_rho and tc_rho correct it for "
        "sampling error."
    )
    yield from wording.error_slope(case.ranking)
    yield Picture(
        "Each candidate's true-effect correlation with the north star. Candidates that move "
        "together can be told apart even where their intervals overlap.",
        ranking.forest(case.ranking, case.scores.sel(estimator=ON_THE_FOREST)),
    )
    if case.ranking["can_rank"] and len(case.leaders) > 1:
        yield Picture(
            "The probability of each rank. A narrow, dark band is a settled rank.",
            ranking.rank_probabilities(case.posterior),
        )
    yield Table("Every candidate's posterior", tables.readable_table(case.ranking))
    side_by_side = tables.exact_table(case.ranking, case.scores)[
        ["candidate", POSTERIOR, *CLASSICAL]
    ]
    yield Table("Every estimator, side by side", side_by_side)
    if reasons := wording.undefined(case.ranking, case.scores):
        yield Table("Why some scores are undefined", pd.DataFrame({"reason": reasons}))
    if case.ranking["can_rank"]:
        yield Picture(
            f"The experiments behind the leader, {case.leaders[0]!r}, under the bivariate model. "
            "A tilted ellipse is shared sampling error, which can pass for a true relation."
            + (" Here the tilt is itself estimated." if case.archive.level == "variances" else ""),
            effects.shrinkage(case.one_by_one, case.leaders[0]),
        )


def archive_checks(case: Case) -> Iterator[Block]:
    diagnosis = case.diagnosis
    for key, heading in {"findings": "Findings", "advice": "Advice", "not_run": "Not run"}.items():
        if diagnosis.attrs[key]:
            yield Heading(heading)
            yield Bullets(diagnosis.attrs[key])
    pictures = {
        "reliability": (
            "How much of each metric's variation across experiments is real, not sampling error.",
            diagnostic_plots.reliability_ladder,
        ),
        "instrument": (
            "Whether candidates that share more sampling error with the north star also agree "
            "with it more across disjoint halves of the units.",
            diagnostic_plots.rank_against_rank,
        ),
        "held_out": (
            "How well each estimator's ranking pays off on experiments that it has not seen.",
            diagnostic_plots.held_out_rewards,
        ),
    }
    for name, (caption, plot) in pictures.items():
        if name in diagnosis.children:
            yield Picture(caption, plot(diagnosis[name]))  # type: ignore[operator]
    yield Heading("The figures behind the findings")
    yield from (Table(title, frame) for title, frame in diagnostics.tables(diagnosis).items())


def model_checks(case: Case) -> Iterator[Block]:
    posterior = case.posterior
    if "prior" in posterior.children:
        yield Picture(
            "Prior against posterior. Where the two are alike, the data have added little.",
            checks.prior_against_posterior(posterior),
        )
        yield Picture(
            "The north star's measured effects should look like the model's replications of them.",
            checks.predictive_density(posterior),
        )
        yield Picture(
            "The coverage of the model's predictive intervals, less their stated level. The line "
            "should keep within the band.",
            checks.predictive_coverage(posterior),
        )
    else:
        yield "No predictive checks: the posterior was fitted without `predictive=True`."

    yield Heading("Leaving one experiment out")
    try:
        rivals = {case.settings["model"]: posterior, "bivariate": case.one_by_one}
        comparison = models.compare_models(rivals)
    except InputError as error:
        yield f"Not run: {error}"
        return
    which = "leading" if case.ranking["can_rank"] else "archive's first"
    yield Picture(
        "Each model predicts a left-out experiment's effect on the north star from its effects on "
        f"the candidates; bivariate sees one at a time, here the {which} few. Higher is better, "
        "and bars are one standard error of the gap.",
        checks.model_comparison(comparison),
    )
    if unreliable := comparison["unreliable"].max():
        yield (
            f"Leaving out is approximated, and unreliably so for up to {unreliable} of the "
            f"{comparison['experiments'].max()} experiments. Read small gaps with care."
        )
    columns = ["elpd", "se", "elpd_diff", "dse", "p", "unreliable", "experiments"]
    yield Table("The comparison in figures", comparison[columns].reset_index(names="model"))


def convergence(case: Case) -> Iterator[Block]:
    found, sizes = case.settings["convergence"], case.posterior["posterior"].sizes
    yield (
        f"{sizes['chain']} chains of {sizes['draw']:,} draws. The largest R-hat is "
        f"{found['rhat']:.3f} (at most {MAX_RHAT} passes) and the smallest effective sample size "
        f"is {found['ess']:,.0f} (at least {MIN_ESS} passes). Divergent transitions: "
        f"{found['divergences']}."
    )
    side = models.settings_of(case.one_by_one)["convergence"]["problems"]
    yield Alert([*found["problems"], *(f"In the bivariate fit for comparison: {p}" for p in side)])
    plots = {
        "Each chain's draws in order. The chains should overlap, without drift.": checks.trace,
        "The ranks of each chain's draws. The lines should keep within the band.": (
            checks.chain_ranks
        ),
        "Effective sample size in the bulk (blue) and the tails (red). Both should grow "
        "steadily, past the dashed line.": checks.effective_sample_size,
        "The sampler's energy and its changes should be about as wide. Each chain's BFMI, which "
        "compares them, should lie beyond the dashed line.": checks.energy,
    }
    for caption, plot in plots.items():
        if plot is not checks.energy or "sample_stats" in case.posterior.children:
            yield Picture(caption, plot(case.posterior))


def data(case: Case) -> Iterator[Block]:
    archive, ledger = case.archive, case.archive.exclusions
    yield Heading("Sampling covariances")
    source = archive.settings.get("covariance_source", "given as arrays")
    yield LEVELS[archive.level] + ("" if archive.level == "variances" else f" Source: {source}.")
    yield Table("Each candidate's covariances", tables.covariance_table(archive, source))
    if findings := archive.settings.get("integrity"):
        yield Heading("Integrity of the experiments")
        yield Bullets(findings)
    yield Heading("What was left out")
    if ledger.empty:
        yield "Nothing."
        return
    counts = ledger["reason"].value_counts().reset_index(name="lines")
    yield Table("The exclusion ledger, by reason", counts, folded=len(counts) > 10)
    part = (
        "Every line" if len(ledger) <= MOST_EXCLUSIONS else f"The first {MOST_EXCLUSIONS:,} lines"
    )
    yield Table(f"{part} of the ledger", ledger.head(MOST_EXCLUSIONS).replace("", "(all)"))


def reproducing(case: Case) -> Iterator[Block]:
    settings = case.settings
    others = {package: version(package) for package in ("numpy", "xarray", "arviz-stats")}
    versions = {**settings["versions"], **others, "Python": platform.python_version()}
    yield f"Model {settings['model']}; seed {case.seed}, for the posterior and the diagnostics."
    yield ", ".join(f"{package} {number}" for package, number in versions.items()) + "."
    yield _listed("The sampler's settings", settings["sampler"])
    yield _listed("The priors", settings["priors"])
    yield _listed("How the archive was made", case.archive.settings)


def _listed(caption: str, settings: Mapping[str, Any]) -> Table:
    rows = [(name, json.dumps(value, ensure_ascii=False)) for name, value in settings.items()]
    return Table(caption, pd.DataFrame(rows, columns=["setting", "value"]))


SECTIONS: dict[str, Section] = {
    "Estimates": estimates,
    "Decisions": decisions.section,
    "Diagnostics": archive_checks,
    "Model checks": model_checks,
    "Convergence": convergence,
    "Data": data,
    "Seeds and versions": reproducing,
}
