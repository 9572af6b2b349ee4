"""From a ranking to a decision: composite proxies, prediction and ship rules. No JAX is loaded."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
