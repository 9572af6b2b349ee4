"""The likelihood of `bivariate`, with its derivative written out: about half of autodiff's cost.

With V_k = Σ + Ω_k, d_k = (x_k, y_k) - μ and u_k = V_k⁻¹ d_k,

    ℓ = -½ Σ_k (log |V_k| + d_k' u_k),    ∂ℓ/∂μ = Σ_k u_k,    ∂ℓ/∂Σ = ½ Σ_k (u_k u_k' - V_k⁻¹).
"""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from proxyrank.archive import Pairs

# Logarithms are the slow part, so each is taken of a product of this many determinants.
GROUP = 8


class Data(NamedTuple):
    """Effects and Ω_k as arrays (candidate, experiment), padded to whole groups, without NaN."""

    present: Any  # 1 or 0
    x: Any
    y: Any
    vx: Any
    vy: Any
    c: Any  # zero where unknown
    unknown: Any  # √(vx vy) where c is unknown, and zero elsewhere; None if every c is known

    @classmethod
    def of(cls, pairs: Pairs) -> Self:
        padding = ((0, 0), (0, -pairs.x.shape[1] % GROUP))
        x, y, vx, vy, c = (np.pad(values, padding, constant_values=np.nan) for values in pairs)
        present = ~np.isnan(x)
        unknown = np.where(present & np.isnan(c), np.sqrt(vx * vy), 0)
        x, y, c = np.nan_to_num((x, y, c))
        vx, vy = np.nan_to_num((vx, vy), nan=1)
        return cls(1.0 * present, x, y, vx, vy, c, unknown if unknown.any() else None)


class Moments(NamedTuple):
    """μ, Σ and the sampling-error correlation where it is unknown, each (candidate, 1)."""

    mean_x: Any
    mean_y: Any
    xx: Any
    yy: Any
    xy: Any
    error_correlation: Any

    @classmethod
    def of(cls, mean_x: Any, mean_y: Any, sd_x: Any, sd_y: Any, rho: Any, error: Any = 0) -> Self:
        values = (mean_x, mean_y, sd_x**2, sd_y**2, rho * sd_x * sd_y, error + 0 * rho)
        return cls(*(value[:, None] for value in values))


def total_covariance(m: Moments, data: Data) -> tuple[Any, Any, Any]:
    """The entries xx, yy and xy of V_k."""
    c = data.c if data.unknown is None else data.c + m.error_correlation * data.unknown
    return m.xx + data.vx, m.yy + data.vy, m.xy + c


@jax.custom_jvp
def log_likelihood(m: Moments, data: Data) -> jax.Array:
    """ℓ, summed over the candidates."""
    return _value_and_gradient(m, data)[0]


@log_likelihood.defjvp
def _(primals: tuple[Moments, Data], tangents: tuple[Moments, Data]) -> tuple[Any, Any]:
    value, gradient = _value_and_gradient(*primals)
    return value, sum(map(jnp.vdot, gradient, tangents[0]))


def _value_and_gradient(m: Moments, data: Data) -> tuple[jax.Array, Moments]:
    xx, yy, xy = total_covariance(m, data)
    dx, dy = data.x - m.mean_x, data.y - m.mean_y
    inverse = data.present / (xx * yy - xy**2)
    ux, uy = (yy * dx - xy * dy) * inverse, (xx * dy - xy * dx) * inverse
    # Without the barrier, XLA works these out again for each sum.
    inverse, ux, uy = jax.lax.optimization_barrier((inverse, ux, uy))

    def total(values: jax.Array) -> jax.Array:
        return values @ jnp.ones((values.shape[-1], 1))  # faster than a reduction

    products = math.prod(jnp.split(inverse + (1 - data.present), GROUP, axis=-1))
    cross = ux * uy + xy * inverse
    gradient = Moments(
        mean_x=total(ux),
        mean_y=total(uy),
        xx=total(ux**2 - yy * inverse) / 2,
        yy=total(uy**2 - xx * inverse) / 2,
        xy=total(cross),
        error_correlation=total(cross * (0 if data.unknown is None else data.unknown)),
    )
    return (jnp.log(products).sum() - total(dx * ux + dy * uy).sum()) / 2, gradient
