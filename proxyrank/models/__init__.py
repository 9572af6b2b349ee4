"""Posterior models of the true-effect correlations. The only package that uses JAX.

The default model is in `hierarchical/model.py`, and `gibbs` samples it. `fitting` runs any model.
"""

import lazy_loader

# The names are in __init__.pyi. They load on first use, so importing this package loads no JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
