"""The restricted likelihood of z_k = (x_k, y_k) ~ N(μ, Σ + Ω_k), and its derivatives in Σ.

With W_k = (Σ + Ω_k)⁻¹, M = (Σ_k W_k)⁻¹, r_k = z_k - μ̂ and u_k = W_k r_k, the deviance is

    D = -Σ_k log|W_k| - log|M| + Σ_k r_k' u_k.

Small tensors keep the problem axis last, where `einsum` is fast.
"""

import numpy as np

from proxyrank.archive import Array
from proxyrank.estimators.blocks import CACHE_CELLS, blocks
from proxyrank.estimators.whitening import Weighted

# Where entry (a, b) of a symmetric matrix lies among its distinct entries.
_SYMMETRIC = np.array([[0, 1], [1, 2]])
_SYMMETRIC_3 = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])
# The rows of the table in `_sums`: 1, W, u, u u' and W ⊗ W.
_W, _U, _UU = 1 + _SYMMETRIC, np.array([4, 5]), 6 + _SYMMETRIC
_WW = 9 + _SYMMETRIC_3[_SYMMETRIC][..., _SYMMETRIC]


def deviance(s: Weighted, problem: Array, sigma: Array, along: Array) -> tuple[Array, Array, Array]:
    """D at Σ (2, 2, n), its gradient G (2, 2, n), and its Hessian along directions E (i, 2, 2, n).

    G = Σ_k (W - W M W - u u'). With R = u u' + W M W - W / 2, B_i = Σ_k W E_i W and
    h_i = Σ_k W E_i u, the Hessian is 2 Σ_k tr(E_i W E_j R) - tr(M B_i M B_j) - 2 h_i' M h_j.
    """
    value, sums = np.empty(len(problem)), np.empty((len(problem), 4, 15))
    for rows in blocks(len(problem), s.x.shape[-1], CACHE_CELLS):
        value[rows], sums[rows] = _sums(s, problem[rows], sigma[..., rows, None])
    sums = np.ascontiguousarray(sums.transpose(1, 2, 0))
    plain, times_w = sums[0], sums[_W]
    (xx, xy), (_, yy) = plain[_W]
    m = np.array([[yy, -xy], [-xy, xx]]) / (xx * yy - xy**2)
    ww = plain[_WW]
    gradient = plain[_W] - np.einsum("acdbn,cdn->abn", ww, m) - plain[_UU]

    wr = times_w[:, :, _UU] + np.einsum("abcefdn,efn->abcdn", times_w[:, :, _WW], m) - ww / 2
    mb = np.einsum("ean,iadn->iedn", m, np.einsum("abcdn,ibcn->iadn", ww, along))
    h = np.einsum("abcn,ibcn->ian", times_w[:, :, _U], along)
    hessian = (
        2 * np.einsum("icdn,jcdn->ijn", np.einsum("iabn,bcdan->icdn", along, wr), along)
        - np.einsum("iabn,jban->ijn", mb, mb)
        - 2 * np.einsum("ian,abn,jbn->ijn", h, m, h)
    )
    return value, gradient, hessian


def _sums(s: Weighted, problem: Array, sigma: Array) -> tuple[Array, Array]:
    """D, and the sums over experiments of (1, W) times each of (1, W, u, u u', W ⊗ W)."""
    table = np.empty((15, len(problem), s.x.shape[-1]))
    one, wxx, wxy, wyy, ux, uy = table[:6]
    one[...] = s.present[problem]
    np.add(s.vy[problem], sigma[1, 1], out=wxx)
    np.subtract(-sigma[0, 1], s.c[problem], out=wxy)
    np.add(s.vx[problem], sigma[0, 0], out=wyy)
    determinant = wxx * wyy - wxy * wxy
    table[1:4] *= one / determinant

    x, y = s.x[problem], s.y[problem]
    w = table[1:4]
    (xx, xy, yy), on_x, on_y = np.vecdot(w, one), np.vecdot(w[:2], x), np.vecdot(w[1:], y)
    (tx, ty), information = on_x + on_y, xx * yy - xy**2
    x -= ((yy * tx - xy * ty) / information)[:, None]
    y -= ((xx * ty - xy * tx) / information)[:, None]
    np.multiply(w[:2], x, out=table[4:6])
    table[4:6] += w[1:] * y
    value = np.vecdot(one, np.log(determinant)) + np.log(information)
    value += np.vecdot(x, ux) + np.vecdot(y, uy)

    np.multiply(ux, table[4:6], out=table[6:8])
    np.multiply(uy, uy, out=table[8])
    np.multiply(wxx, w, out=table[9:12])
    np.multiply(wxy, w[1:], out=table[12:14])
    np.multiply(wyy, wyy, out=table[14])
    return value, table[:4].transpose(1, 0, 2) @ table.transpose(1, 2, 0)
