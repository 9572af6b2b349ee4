"""The sources of variance in a measured rate, and what a design cannot resolve."""

from proxyrank.diagnostics.variance.components import COMPONENTS
from proxyrank.diagnostics.variance.decomposition import decompose
from proxyrank.diagnostics.variance.design import Design, confirm, run
from proxyrank.diagnostics.variance.planner import plan
from proxyrank.diagnostics.variance.simulation import Truth

__all__ = ["COMPONENTS", "Design", "Truth", "confirm", "decompose", "plan", "run"]
