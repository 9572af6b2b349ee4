"""The likelihood of `bivariate`, with its derivative written out: a third of autodiff's cost.

With V_k = Σ + Ω_k, d_k = (x_k, y_k) - μ and u_k = V_k⁻¹ d_k,

    ℓ = -½ Σ_k (log |V_k| + d_k' u_k),    ∂ℓ/∂μ = Σ_k u_k,    ∂ℓ/∂Σ = ½ Σ_k (u_k u_k' - V_k⁻¹).
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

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


class Moments(NamedTuple):
    """μ, Σ and the sampling-error correlation where it is unknown, each (candidate, 1)."""

    mean_x: Any
    mean_y: Any
    xx: Any
    yy: Any
    xy: Any
    error_correlation: Any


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
