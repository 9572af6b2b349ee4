"""The names that 0.1.0 documented here. Their home is `proxyrank.variance`."""

from proxyrank.variance import COMPONENTS, Design, Truth, confirm, decompose, plan, run

__all__ = ["COMPONENTS", "Design", "Truth", "confirm", "decompose", "plan", "run"]
