"""Plots. Each takes a result and returns a matplotlib figure."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    [
        "checks",
        "decisions",
        "diagnostics",
        "effects",
        "groups",
        "monitoring",
        "planning",
        "ranking",
        "simulation",
        "variance",
    ],
)
