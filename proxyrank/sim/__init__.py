"""The simulation lab: worlds with a known truth, and studies of how well estimators find it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
