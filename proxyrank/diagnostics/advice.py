"""What to do, in plain words: the paper's table, and the rows that it lacks."""

import numpy as np

# The paper has "tens" and "hundreds". These bounds, and the band between them, are ours.
TENS, HUNDREDS = 50, 200
# North-star reliability, and the archive size from which `tc_slope` beat `ols_r` in the paper's
# simulation, with shared error as informative as on its archive.
CROSSOVERS = ((0.373, 1000), (0.60, 262), (0.951, 50))

SIZES = {
    "tens": "The archive is worth only {size:.0f} evenly weighted experiments",
    "middle": "The archive is worth {size:.0f} evenly weighted experiments, which is neither few "
    "nor plenty",
    "hundreds": "The archive is worth {size:.0f} evenly weighted experiments, which is plenty",
}
ALIGNMENTS = {
    "positive": "shared sampling error points towards the good proxies",
    "near zero": "shared sampling error says little about which proxies are good",
    "negative": "shared sampling error points away from the good proxies",
    "unresolved": "it cannot show whether shared sampling error helps or misleads",
}
ACTIONS = {
    ("positive", "tens"): "Rank on an uncorrected or mildly corrected slope (ols_slope or "
    "deming_slope): removing the shared error would cost accuracy.",
    ("positive", "middle"): "Start from the mild correction (deming_slope), and move to a full one "
    "only if it wins on held-out experiments.",
    ("positive", "hundreds"): "Correct (re_rho or tc_slope), but expect a small gain, and judge it "
    "by the held-out ranking, not by estimation error.",
    ("near zero", "tens"): "Correcting is right in principle, but there is too little data for a "
    "strong dose: use the mildest (deming_slope), and test again as the archive grows.",
    ("near zero", "middle"): "Correct (re_rho), and check that it does no worse than deming_slope "
    "on held-out experiments.",
    ("near zero", "hundreds"): "Correct (re_rho or tc_slope): this is the case that the "
    "corrections were made for.",
    ("negative", "tens"): "Correct (re_rho), and do not rank on ols_r or obs_corr. Expect a noisy "
    "order: keep a shortlist, not one winner.",
    ("negative", "middle"): "Correct (re_rho or tc_slope), and do not rank on ols_r or obs_corr.",
    ("negative", "hundreds"): "Correct fully (re_rho or tc_slope): more experiments will not "
    "remove the bias of an uncorrected ranking.",
    ("unresolved", "tens"): "Commit to neither side: shortlist the candidates that do well under "
    "both deming_slope and re_rho, and test again as the archive grows.",
    ("unresolved", "middle"): "Compare deming_slope with re_rho on held-out experiments, and trust "
    "the candidates on which they agree.",
    ("unresolved", "hundreds"): "Correct (re_rho or tc_slope): at this size it costs little if the "
    "shared error helps, and it is needed if the error misleads.",
}
WAIT = "Do not choose a proxy from this archive yet."
NO_SIGNAL = (
    "Its north-star effects vary no more than sampling error could explain, so their true variance "
    "is unresolved: too small to see, though not shown to be zero. A correlation with them may be "
    "shared sampling error alone, and no correction can repair that. Add experiments that are "
    "larger or bolder, or measure the north star with less noise."
)
NO_LINK = (
    "Its north star does respond to experiments, but no candidate is shown to respond with it. "
    "Add experiments, or candidates that lie closer to the north star."
)
FRAGILE = (
    "Taken alone, the north star's true variance is unresolved; the evidence of signal comes from "
    "the candidates that move with it. tc_rho and re_rho divide by that variance, so expect them "
    "to be erratic or undefined, and use tc_slope in their place."
)
NO_COVARIANCE = (
    "This archive cannot say whether to correct, because it lacks the sampling covariances with "
    "the north star. Uncorrected scores mix true alignment with shared sampling error, the more so "
    "as the north star's reliability, here {reliability:.2f}, falls below 1. Add the covariances, "
    "or check that the ranking survives a sweep over their possible values."
)
POSTERIOR = (
    "The default ranking, `proxyrank rank`, needs no such choice: its model learns from the "
    "archive how far to trust the shared error, and says how sure the order is."
)


def advise(
    *,
    effective_size: float,
    alignment: str,
    experiments: int,
    reliability: float,
    north_star_resolved: bool,
    can_rank: bool,
    knows_covariance: bool = True,
) -> list[str]:
    """Paragraphs of advice, the recommendation first.

    `alignment` is the instrument's, and `can_rank` is the rule that `rank` follows.
    """
    if not (can_rank or north_star_resolved):
        return [f"{WAIT} {NO_SIGNAL}"]
    if not knows_covariance:
        return [NO_COVARIANCE.format(reliability=reliability)]
    if not can_rank or np.isnan(effective_size):
        return [f"{WAIT} {NO_LINK}"]
    band = (
        "tens" if effective_size < TENS else "middle" if effective_size < HUNDREDS else "hundreds"
    )
    situation = f"{SIZES[band].format(size=effective_size)}, and {ALIGNMENTS[alignment]}."
    advice = [f"{situation} {ACTIONS[alignment, band]}"]
    if not north_star_resolved:
        advice.append(FRAGILE)
    rungs, sizes = np.transpose(CROSSOVERS)
    crossover = np.exp(np.interp(reliability, rungs, np.log(sizes), left=np.inf))
    if experiments >= crossover and band != "hundreds" and alignment != "negative":
        advice.append(
            "That advice is for a noisy north star, and this one has reliability "
            f"{reliability:.2f}, so correcting pays sooner. Read off the paper's simulation, "
            f"tc_slope overtakes ols_r at roughly {round(crossover, -1):.0f} experiments, and this "
            f"archive has {experiments}. Let the held-out comparison decide."
        )
    return [*advice, POSTERIOR]
