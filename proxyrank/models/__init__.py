"""Posterior models of the true-effect correlations. The only package that uses JAX.

`fitting` runs any model, by `sampling`. `bivariate` stands alone. The hierarchical models read best
in the order in which `two_stage` calls them: `preparation`, `sampling_errors`, `candidates`,
`regression`, then `north_star` (NumPyro) or `approximation` (closed form), and `first_stage_error`.
"""

import lazy_loader

# The names are in __init__.pyi. They load on first use, so importing this package loads no JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
