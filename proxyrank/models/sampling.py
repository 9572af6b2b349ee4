"""NUTS for any NumPyro model, started at the mode and preconditioned by the curvature there.

1. Find a frame in which the posterior's Laplace approximation is standard normal.
2. Run the first half of the warm-up, and stretch each axis by what all the chains saw.
3. Tune one step size in the second half, then draw.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from numpyro.infer.hmc import HMCState
from numpyro.infer.util import ParamInfo
from scipy.optimize import minimize

from proxyrank.archive import Array
from proxyrank.models import nuts
from proxyrank.models.nuts import STRIDE, Draws, Frame, Model
from proxyrank.models.sampler import NUTS_ROUNDS, Sampler
from proxyrank.progress import progress_bar

Slope = Callable[[Array], tuple[Array, Array]]


def sample(
    model: Model,
    args: tuple[Any, ...],
    sampler: Sampler,
    *,
    start: Mapping[str, Array | float] | None = None,
    blocks: int = 1,
    mixed: Callable[[Draws], bool] = lambda _: True,
) -> Draws:
    """Draw arrays (chain, draw, ...) from the posterior of `model(*args)`, in double precision.

    Args:
        model: A module-level NumPyro function. Compiled code is kept for each.
        args: Its arguments: pytrees of arrays, and `Priors`.
        sampler: The length of the run, and its seed.
        start: Unconstrained values by site, from which the search for the mode begins. Sites left
            out begin at zero.
        blocks: The number of independent problems, if the last axis of every site runs over them.
        mixed: Whether the draws so far are enough.
    """
    half = -(-sampler.warmup // (2 * STRIDE)) * STRIDE
    tuning = nuts.Tuning(half, sampler.target_accept)
    rng = np.random.default_rng(sampler.seed)

    def slope(z: Array) -> tuple[Array, Array]:
        return jax.device_get(nuts.potential_and_gradient(model, args, z))

    def begin(u: Array) -> HMCState:
        energy, gradient = slope(frame.z(u))
        at = ParamInfo(u, energy, Frame(0, frame.scale.mT).z(gradient))
        return jax.device_get(nuts.begin(tuning, at, rng.integers(2**32, size=2, dtype=np.uint32)))

    def stride(state: HMCState) -> tuple[HMCState, Any]:
        with jax.enable_x64(True):  # the setting belongs to the thread
            return jax.device_get(nuts.advance(model, tuning, args, frame, state))

    def run(states: Sequence[HMCState], length: int) -> tuple[Sequence[HMCState], Any]:
        pieces = []
        for done in range(0, length, STRIDE):
            states, by_chain = zip(*pool.map(stride, states), strict=True)
            pieces.append(jax.tree.map(lambda *arrays: np.stack(arrays), *by_chain))
            bar.update(min(STRIDE, length - done))
        return states, jax.tree.map(lambda array: array[:, :length], _joined(pieces))

    with (
        jax.enable_x64(True),
        ThreadPoolExecutor(os.cpu_count()) as pool,
        progress_bar(
            label="Sampling", total=2 * half + sampler.draws, show=sampler.progress
        ) as bar,
    ):
        args = jax.device_put(args)
        sites = nuts.latent_sites.eval_shape(model, args)
        values = [np.broadcast_to((start or {}).get(n, 0), s.shape) for n, s in sites.items()]
        frame = _laplace(slope, np.concatenate(values, None, dtype=float), blocks)

        scattered = rng.standard_normal((sampler.chains, len(frame.centre)))
        _, (_, seen) = run([begin(u) for u in scattered], half)
        stretch = _stretch(seen.z[:, half // 3 :], seen.z_grad[:, half // 3 :])
        frame = Frame(frame.centre, frame.scale * stretch.reshape(-1, len(frame.scale)).T[:, None])
        states, _ = run([begin(u / stretch) for u in seen.z[:, -1]], half)
        step = _shared_step([state.adapt_state.step_size for state in states])

        states, (draws, _) = run(_stepping(states, step), sampler.draws)
        for _ in range((sampler.rounds or NUTS_ROUNDS) - 1):
            if mixed(draws):
                break
            bar.total += sampler.draws
            states, (more, _) = run(states, sampler.draws)
            draws = _joined([draws, more])
    return draws


def sample_prior(model: Model, args: tuple[Any, ...], sampler: Sampler) -> dict[str, Array]:
    """The model's sites under the prior, as one chain."""
    keys = np.random.SeedSequence(sampler.seed).generate_state(2 * sampler.draws).reshape(-1, 2)
    with jax.enable_x64(True):
        sites = nuts.prior_sites(model, args, keys)
    return {name: np.asarray(values)[None] for name, values in sites.items()}


def _laplace(slope: Slope, start: Array, blocks: int) -> Frame:
    """The mode, and a square root of the inverse curvature about it.

    Curvature comes from gradients two standard deviations apart. That suits a skewed posterior
    better than the Hessian at a point does, and needs nothing more compiled.
    """
    mode = minimize(slope, start, jac=True, method="L-BFGS-B", options={"maxiter": 300}).x
    size = len(mode) // blocks
    frame = Frame(mode, np.tile(0.01 * np.eye(size), (blocks, 1, 1)))
    steps = np.repeat(np.eye(size), blocks, axis=1)
    for _ in range(3):
        change = np.array([slope(frame.z(u))[1] - slope(frame.z(-u))[1] for u in steps]) / 2
        curvature = change.reshape(size, size, blocks).transpose(2, 0, 1) @ frame.scale
        values, vectors = np.linalg.eigh(np.nan_to_num(curvature + curvature.mT) / 2)
        # A direction that looks flat widens at most tenfold in one round.
        widths = np.maximum(np.abs(values), 1 / 10**2) ** -0.5
        frame = Frame(mode, frame.scale @ (vectors * widths[:, None]) @ vectors.mT)
    return frame


def _stretch(points: Array, gradients: Array) -> Array:
    """√(sd of the points / sd of their gradients): exactly the sd, for independent normals."""
    return np.sqrt(points.std(1).mean(0) / gradients.std(1).mean(0))


def _shared_step(steps: Sequence[Array]) -> Array:
    """The chains' mean step size, shortened if it would make trajectories run in circles.

    In a standard normal frame an orbit takes 2π. NUTS looks for a U-turn after 2^d - 1 steps, and
    sees none if one look comes just before half an orbit and the next just after a whole one.
    """
    step = np.exp(np.mean(np.log(steps)))
    count = 2 ** np.ceil(np.log2(1.1 * np.pi / step + 1)) - 1
    return np.asarray(min(step, 1.85 * np.pi / count))


def _stepping(states: Sequence[HMCState], step: Array) -> list[HMCState]:
    return [s._replace(adapt_state=s.adapt_state._replace(step_size=step)) for s in states]


def _joined(pieces: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=1), *pieces)
