"""The report's sections on the model: whether it fits, and whether its sampler converged."""

from collections.abc import Callable, Iterator

from matplotlib.figure import Figure

from proxyrank import models
from proxyrank.errors import InputError
from proxyrank.models import MAX_RHAT, MIN_ESS
from proxyrank.report.blocks import Alert, Block, Folded, Picture, Table
from proxyrank.report.case import Case
from proxyrank.report.plots import checks


def fit(case: Case) -> Iterator[Block]:
    posterior, pictures = case.posterior, []
    if "prior" in posterior.children:
        caption = "Prior against posterior. Where the two are alike, the data have added little."
        pictures.append(Picture(caption, checks.prior_against_posterior(posterior)))
    if "posterior_predictive" in posterior.children:
        plots = {
            "The north star's measured effects should look like the model's replications of "
            "them.": checks.predictive_density,
            "The coverage of the model's predictive intervals, less their stated level. The line "
            "should keep within the band.": checks.predictive_coverage,
        }
        pictures += [Picture(caption, plot(posterior)) for caption, plot in plots.items()]
    else:
        yield (
            "No predictive checks: the posterior holds no replications. The built-in models make "
            "them when fitted with `predictive=True`."
        )
    if pictures:
        yield Folded("The prior, and the model's replications of the data", pictures)
    yield Folded("Leaving one experiment out", list(_left_out(case)))


def convergence(case: Case) -> Iterator[Block]:
    found, sizes = case.settings["convergence"], case.posterior["posterior"].sizes
    by_nuts = "sample_stats" in case.posterior.children
    yield (
        f"{sizes['chain']} chains of {sizes['draw']:,} draws. The largest R-hat, which compares "
        f"the chains, is {found['rhat']:.3f} (at most {MAX_RHAT} passes). The smallest effective "
        f"sample size is {found['ess']:,.0f} (at least {MIN_ESS} passes)."
        + f" Divergent transitions: {found['divergences']}."
        * by_nuts
    )
    yield Alert(found["problems"])
    if case.joint is not case.posterior:
        yield (
            "This posterior lacks the covariances of the true effects, so the default model was "
            "fitted for what needs them."
        )
        problems = models.settings_of(case.joint)["convergence"]["problems"]
        yield Alert([f"In that fit: {problem}" for problem in problems])
    plots: dict[str, Callable[..., Figure]] = {
        "Each chain's draws in order. The chains should overlap, without drift.": checks.trace,
        "Each chain's ranks among all, which should keep within the band.": checks.chain_ranks,
        "Effective sample size in the bulk and the tails. Both should grow steadily, past the "
        "dashed line.": checks.effective_sample_size,
    }
    if by_nuts:
        caption = (
            "The sampler's energy and its changes should be about as wide. Each chain's BFMI, "
            "which compares them, should lie beyond the dashed line."
        )
        plots[caption] = checks.energy
    pictures = [Picture(caption, plot(case.posterior)) for caption, plot in plots.items()]
    yield Folded("The chains", pictures)


def _left_out(case: Case) -> Iterator[Block]:
    if not case.compares_models:
        yield (
            "Not run: it takes two candidates, and a built-in model that was fitted with "
            "`log_likelihood=True`."
        )
        return
    if case.settings["model"] == "bivariate":
        rivals = {"bivariate": case.posterior.sel(candidate=case.leaders)}
    else:
        rivals = {"every candidate": case.posterior, f"only: {case.leaders[0]}": case.leader_alone}
        problems = models.settings_of(case.leader_alone)["convergence"]["problems"]
        if problems:
            yield "The fit with one candidate is a short run, and failed its convergence check."
    try:
        comparison = models.compare_models(rivals)
    except InputError as error:
        yield f"Not run: {error}"
        return
    yield Picture(
        "Each model predicts a left-out experiment's effect on the north star from its effects on "
        "the candidates named. Higher is better, and bars are one standard error of the gap.",
        checks.model_comparison(comparison),
    )
    if unreliable := comparison["unreliable"].max():
        yield (
            f"Leaving out is approximated, and unreliably so for up to {unreliable} of the "
            f"{comparison['experiments'].max()} experiments. Read small gaps with care."
        )
    columns = ["elpd", "se", "elpd_diff", "dse", "p", "unreliable", "experiments"]
    yield Table(
        "The left-out log density (elpd), its gap to the best, their standard errors (se, dse), "
        "and the effective number of parameters (p)",
        comparison[columns].reset_index(names="model"),
    )
