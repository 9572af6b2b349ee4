"""What each check found, in a sentence or two."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from proxyrank.ranking import BASELINE
from proxyrank.variance.floor import resolution

LEAST_SPLITS = 20
# The leader fails in a group where its ρ differs, and is under this share of that elsewhere.
LEAST_SHARE = 0.5


def alerts(checks: Mapping[str, xr.Dataset]) -> list[str]:
    """Where the leader fails, and which metrics seem to have changed."""
    described = {"leader": _leader_alerts, "definitions": definition_alerts}
    return [text for name in described if name in checks for text in described[name](checks[name])]


def definition_alerts(changes: xr.Dataset) -> list[str]:
    """A sentence for each metric that `definition_changes` marks."""
    steps = changes.to_dataframe().query("changed").sort_values("p_value").reset_index()
    sentences = []
    for metric, signs in steps.groupby("metric", sort=False):
        partner = "a candidate" if metric == changes["metric"][0] else "the north star"
        clauses = []
        for step in signs.itertuples():
            levels = f"with {partner} went from {step.before:+z.2f} to {step.after:+z.2f}"
            words = {
                "standard error": "its standard errors became "
                f"{np.exp(step.after - step.before):.3g} times as large, beside the other metrics'",
                "error correlation": f"its sampling-error correlation {levels}",
                "link": f"the correlation of its measured effects {levels}",
            }
            clauses.append(words[step.sign])
        sentences.append(
            f"The definition of {metric!r} seems to have changed around {signs['day'].iloc[0]}: "
            f"{'; '.join(clauses)}. If it did, use only the experiments since then."
        )
    return sentences


def _leader_alerts(found: xr.Dataset) -> list[str]:
    groups = found.to_dataframe().query("differs and score < others") if found else pd.DataFrame()
    return [
        f"The leader, {found.attrs['leader']!r}, "
        f"{'fails' if group.score < LEAST_SHARE * group.others else 'is weaker'} {group.Index}: "
        f"its ρ there is {group.score:+z.2f} (90% interval {group.lower:+z.2f} to "
        f"{group.upper:+z.2f}), against {group.others:+z.2f} elsewhere. `proxyrank rank --by "
        f"{group.attribute}` ranks each group."
        for group in groups.itertuples()
    ]


def findings(checks: Mapping[str, xr.Dataset]) -> list[str]:
    """The main results among the checks that ran."""
    sentences = [_size(checks["size"]), _north_star(checks["reliability"], checks["north_star"])]
    optional = {
        "leader": _leader,
        "influence": _influence,
        "standard_errors": _standard_errors,
        "instrument": _instrument,
        "held_out": _held_out,
        "zero_effects": _zero_effects,
        "simulation": _simulation,
    }
    sentences += [describe(checks[name]) for name, describe in optional.items() if name in checks]
    return [sentence for sentence in sentences if sentence]


def _number(value: xr.DataArray | float, style: str = ".2f") -> str:
    return "undefined" if np.isnan(float(value)) else format(float(value), style)


def _median(values: xr.DataArray, style: str = ".2f") -> str:
    return _number(values.to_series().dropna().median(), style)


def _size(size: xr.Dataset) -> str:
    return (
        f"Effective size: {_median(size['effective_size'], '.1f')} for the median candidate, "
        f"from {_median(size['experiments'], '.0f')} experiments."
    )


def _north_star(reliability: xr.Dataset, north_star: xr.Dataset) -> str:
    star, weighted = reliability.isel(metric=0), north_star.sel(measure="weighted")
    return (
        f"North-star reliability: {_number(star['estimate'])} (90% interval "
        f"{_number(star['lower'])} to {_number(star['upper'])}), against "
        f"{_median(reliability['estimate'][1:])} for the median candidate. With experiments "
        "weighted by precision, the true share of its variance is "
        f"{resolution(float(weighted['estimate']), float(weighted['floor']))}."
    )


def _leader(found: xr.Dataset) -> str:
    if _leader_alerts(found):
        return ""
    return (
        f"Areas and periods: the leader, {found.attrs['leader']!r}, is not shown to be weaker in "
        f"any {' or '.join(found.attrs['checked'])}."
    )


def _influence(influence: xr.Dataset) -> str:
    single = influence.sel(estimator=BASELINE).isel(left_out=slice(1, None))
    if single["spearman"].isnull().all():
        return ""
    worst = single.isel(left_out=int(np.nanargmin(single["spearman"].values)))
    return (
        f"Influence: without {worst['left_out'].item()!r}, the experiment that matters most, the "
        f"{BASELINE} ranking has a rank correlation of {_number(worst['spearman'])} with the whole "
        f"archive's. Its best candidate changes in {int((~single['same_best']).sum())} of "
        f"{single.sizes['left_out']} deletions."
    )


def _standard_errors(errors: xr.Dataset) -> str:
    return (
        "Standard errors: for the median candidate's slope, the bootstrap's over the textbook's is "
        f"{_median(errors['ratio'])}."
    )


def _instrument(instrument: xr.Dataset) -> str:
    found = instrument.sel(scale="correlation")
    sentence = (
        f"Cross-half instrument: {found['alignment'].item()}, because {found['reason'].item()}."
    )
    if found["spearman"].isnull():
        return sentence
    sentence += (
        f" The rank correlation is {_number(found['spearman'], '+.2f')} "
        f"({_number(found['lower'], '+.2f')} to {_number(found['upper'], '+.2f')}) over "
        f"{int(found['candidates'])} candidates. With no true effects at all, one archive in "
        f"twenty would reach {_number(found['floor'], '+.2f')}."
    )
    if undefined := int(found["undefined"]):
        sentence += f" It was undefined in {undefined} of {found.attrs['resamples']} resamples."
    return sentence


def _held_out(comparison: xr.Dataset) -> str:
    random = comparison.sel(scheme="random")
    clean, splits = random.sel(reading="held out"), int(random["splits"])
    opening = f"Held-out comparison, on {comparison.attrs['halves']} halves:"
    # An estimator that is mostly undefined is judged on its easy splits only, and one that was
    # tried on a handful would often lead by chance.
    enough = clean["tried"] >= min(splits, LEAST_SPLITS)
    eligible = clean["gap"].where(enough & (clean["undefined"] <= clean["tried"] / 2))
    if eligible.isnull().all():
        return f"{opening} too few candidates ship to compare the estimators on most splits."
    best = clean.sel(estimator=eligible.idxmax("estimator"))
    baseline = random["reward"].sel(estimator=BASELINE)
    sentence = f"{opening} no estimator beats {BASELINE} on average."
    if best["gap"] > 0:
        sentence = (
            f"{opening} {best['estimator'].item()} has the largest gap to {BASELINE}, "
            f"{_number(best['gap'], '+.2f')} (5th to 95th percentile of splits "
            f"{_number(best['gap_lower'], '+.2f')} to {_number(best['gap_upper'], '+.2f')})"
            f". Splits share their experiments, so this lead may be chance."
        )
    for few in clean.isel(estimator=~enough)["estimator"].values:
        sentence += f" {few} was tried on too few splits to count."
    return (
        f"{sentence} The reward of {BASELINE} is {_number(baseline[0])}; read on the same units, "
        f"as a contaminated positive control, it is {_number(baseline[1])}."
    )


def _zero_effects(null: xr.Dataset) -> str:
    clean, contaminated = null["reward"]
    return (
        "Zero-effect null: with nothing to find, the median candidate earns "
        f"{_median(contaminated, '+.2f')} north-star standard errors a ship on the same units "
        f"(2.338 × obs_corr is {_median(null['expected'], '+.2f')}), and {_median(clean, '+.2f')} "
        f"on held-out units (Monte Carlo error {_median(null['error'][0])})."
    )


def _simulation(gaps: xr.Dataset) -> str:
    return (
        f"Calibrated simulation: it predicts the sign of {int(gaps['same_sign'])} of "
        f"{int(gaps['held_out'].count())} held-out gaps, and their order with a rank correlation "
        f"of {_number(gaps['spearman'])}."
    )
