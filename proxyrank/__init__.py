"""Rank proxy metrics from an archive of A/B tests, and say how sure the ranking is."""

import lazy_loader

# The names are in __init__.pyi. They load on first use, so the command line starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
