"""The compiled pieces of a run of NumPyro's NUTS.

Each takes the model as a static argument and the data as arrays, so a second fit of the same shape
compiles nothing. z is the model's unconstrained parameters, flattened in the order of their names.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.distributions.transforms import biject_to
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.util import ParamInfo, constrain_fn, potential_energy

from proxyrank.archive import Array
from proxyrank.models.priors import Priors

jax.tree_util.register_static(Priors)

Model = Callable[..., None]

# Iterations in one compiled call. Between calls the progress bar moves and Ctrl-C is heard.
STRIDE = 25


class Draws(NamedTuple):
    """The model's sites, and the sampler's record under ArviZ's names."""

    sites: dict[str, Array]
    stats: dict[str, Array]


class Frame(NamedTuple):
    """z = centre + scale · u, where NUTS moves u. `scale` holds blocks: (block, size, size)."""

    centre: Any
    scale: Any

    def z(self, u: Any) -> Any:
        by_block = u.reshape(-1, len(self.scale)).T
        return self.centre + (self.scale @ by_block[..., None])[..., 0].T.ravel()


class Tuning(NamedTuple):
    """A chain tunes its step size, and nothing else, in its first `iterations`."""

    iterations: int
    target_accept: float


@partial(jax.jit, static_argnums=0)
def latent_sites(model: Model, args: Any) -> dict[str, jax.Array]:
    """Zeros in the shape of the unconstrained parameters."""

    def zeros(site: dict[str, Any]) -> jax.Array:
        shape = site["fn"].shape(site["kwargs"]["sample_shape"])
        return jnp.zeros(biject_to(site["fn"].support).inverse_shape(shape))

    def at_origin(site: dict[str, Any]) -> jax.Array | None:
        return biject_to(site["fn"].support)(zeros(site)) if _is_latent(site) else None

    trace = handlers.trace(handlers.substitute(model, substitute_fn=at_origin)).get_trace(*args)
    return {name: zeros(site) for name, site in trace.items() if _is_latent(site)}


@partial(jax.jit, static_argnums=0)
def potential(model: Model, args: Any, z: jax.Array) -> jax.Array:
    """The negative log posterior density."""
    return potential_energy(model, args, {}, _by_site(model, args, z))


potential_and_gradient = jax.jit(jax.value_and_grad(potential, argnums=2), static_argnums=0)


@partial(jax.jit, static_argnums=0)
def begin(tuning: Tuning, at: ParamInfo, key: jax.Array) -> HMCState:
    """A chain's first state. `at` holds all that this needs of the potential."""
    return _kernel(jnp.sum, tuning, at, key)[0]


@partial(jax.jit, static_argnums=(0, 1))
def advance(
    model: Model, tuning: Tuning, args: Any, frame: Frame, state: HMCState
) -> tuple[HMCState, tuple[Draws, ParamInfo]]:
    """STRIDE transitions: the last state, the draws, and the points u with their gradients."""
    _, transition = _kernel(
        lambda u: potential(model, args, frame.z(u)), tuning, _point(state), state.rng_key
    )

    def step(state: HMCState, _: None) -> tuple[HMCState, tuple[Draws, ParamInfo]]:
        state = transition(state)
        values = _by_site(model, args, frame.z(state.z))
        sites = constrain_fn(model, args, {}, values, return_deterministic=True)
        stats = {
            "acceptance_rate": state.accept_prob,
            "diverging": state.diverging,
            "energy": state.energy,
            "lp": -state.potential_energy,
            "n_steps": state.num_steps,
            "step_size": state.adapt_state.step_size,
        }
        return state, (Draws(sites, stats), _point(state))

    return jax.lax.scan(step, state, length=STRIDE)


@partial(jax.jit, static_argnums=0)
def prior_sites(model: Model, args: Any, keys: jax.Array) -> dict[str, jax.Array]:
    """One draw from the prior for each key."""

    def draw(key: jax.Array) -> dict[str, jax.Array]:
        sites = handlers.trace(handlers.seed(model, key)).get_trace(*args).items()
        return {n: s["value"] for n, s in sites if _is_latent(s) or s["type"] == "deterministic"}

    return jax.vmap(draw)(keys)


def _kernel(
    potential: Callable[..., Any], tuning: Tuning, at: ParamInfo, key: jax.Array
) -> tuple[HMCState, Callable[[HMCState], HMCState]]:
    initialize, transition = hmc(potential, algo="NUTS")
    state = initialize(
        at,
        tuning.iterations,
        step_size=0.1,
        adapt_mass_matrix=False,
        target_accept_prob=tuning.target_accept,
        rng_key=key,
    )
    return state, transition


def _point(state: HMCState) -> ParamInfo:
    return ParamInfo(state.z, state.potential_energy, state.z_grad)


def _is_latent(site: dict[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def _by_site(model: Model, args: Any, z: jax.Array) -> dict[str, jax.Array]:
    return ravel_pytree(latent_sites(model, args))[1](z)
