"""The rule that decides whether an archive can rank its candidates at all."""

from typing import Any

import numpy as np

from proxyrank.archive import Estimates
from proxyrank.models.hierarchical.preparation import can_be_modelled
from proxyrank.models.hierarchical.two_stage import TwoStage, fit_two_stage
from proxyrank.models.priors import Priors

# Where the model holds and no candidate is related to the north star, a Bayes factor reaches this
# in at most one archive in as many (Markov's inequality), and in practice in far fewer.
LEAST_BAYES_FACTOR = 10


def verdict(estimates: Estimates, priors: Priors | None = None) -> dict[str, Any]:
    """`can_rank`, the `reason` in a sentence, and the `evidence`, for one archive."""
    if not can_be_modelled(estimates):
        reason = "No candidate was measured beside the north star in enough experiments."
        return {"can_rank": False, "reason": reason, "evidence": {}}
    return verdict_of(fit_two_stage(estimates, priors or Priors()))


def verdict_of(fit: TwoStage) -> dict[str, Any]:
    """An archive can rank if it favours some link with the north star over none, ten to one."""
    log10 = fit.log_bayes_factor() / np.log(10)
    can_rank = log10 >= np.log10(LEAST_BAYES_FACTOR)
    odds = "over 1,000 to 1" if log10 > 3 else f"{np.floor(10 ** (log10 + 1)) / 10:g} to 1"
    if can_rank:
        reason = (
            "The candidates' true effects move with the north star's: the experiments favour that "
            f"over no link by {odds}."
        )
    else:
        found = f"favour a link by only {odds}" if log10 >= 0 else "do not favour a link over none"
        reason = (
            "Whether any candidate's true effects move with the north star's is unresolved. The "
            f"experiments {found}, and a ranking needs odds of {LEAST_BAYES_FACTOR} to 1."
        )
    evidence = {"log10_bayes_factor": log10, "least_bayes_factor": LEAST_BAYES_FACTOR}
    return {"can_rank": bool(can_rank), "reason": reason, "evidence": evidence}
