"""Uniform, normal and chi-square random numbers inside compiled code.

Numba reaches a NumPy generator through a function pointer, and those calls took a third of a sweep.
These can be inlined. A NumPy generator seeds each stream.
"""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from proxyrank.models.gibbs.compiling import Array, inlined, kernel

Stream = Any  # a record of STREAM

# It is padded so that two threads' counters never share a line of the processor's cache.
STREAM = np.dtype({"names": ["counter"], "formats": [np.uint64], "itemsize": 128})

# The ziggurat's 256 layers of equal area, and where its tail starts (Marsaglia and Tsang 2000).
LAYERS, AREA, TAIL = 256, 0.00492867323399, 3.6541528853610088


def _layer_widths() -> Array:
    widths = [AREA * math.exp(TAIL**2 / 2), TAIL]
    while len(widths) < LAYERS:
        height = math.exp(-(widths[-1] ** 2) / 2) + AREA / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    return np.array([*widths, 0])


WIDTH = _layer_widths()
HEIGHT = np.exp(-(WIDTH**2) / 2)


def new_stream(rng: Generator) -> Stream:
    stream = np.zeros(1, STREAM)
    stream["counter"] = rng.integers(2**64, dtype=np.uint64)
    return stream[0]


@inlined
def bits(rng: Stream) -> Any:
    """64 random bits, by SplitMix64 (Steele, Lea and Flood 2014)."""
    rng.counter = z = rng.counter + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))


@inlined
def uniform(rng: Stream) -> float:
    """Strictly between 0 and 1."""
    return 0.5 + ((bits(rng) >> 12) + 0.5) / 2.0**52


@inlined
def normal(rng: Stream) -> float:
    while True:
        drawn = bits(rng)
        layer = drawn & (LAYERS - 1)
        x = (drawn >> 11) / 2.0**52 * WIDTH[layer]
        if abs(x) >= WIDTH[layer + 1]:
            x = at_the_edge(rng, layer, x)
        if not math.isnan(x):
            return x


@kernel
def at_the_edge(rng: Stream, layer: int, x: float) -> float:
    """A draw from the tail in the lowest layer. Elsewhere x, or NaN if it is above the curve."""
    while layer == 0:
        excess = -math.log(uniform(rng)) / TAIL
        if excess * excess < -2 * math.log(uniform(rng)):
            return math.copysign(TAIL + excess, x)
    height = HEIGHT[layer] + uniform(rng) * (HEIGHT[layer + 1] - HEIGHT[layer])
    return x if height < math.exp(-x * x / 2) else np.nan


@kernel
def chi_square(rng: Stream, df: float) -> float:
    """Twice a gamma draw, by the method of Marsaglia and Tsang (2000)."""
    if not df > 0:
        return np.nan
    factor, d = 2.0, df / 2 - 1 / 3
    if df < 2:
        factor, d = 2 * math.pow(uniform(rng), 2 / df), d + 1
    while True:
        z, u = normal(rng), uniform(rng)
        v = 1 + z / math.sqrt(9 * d)
        v, z = v * v * v, z * z
        if v > 0 and (u < 1 - 0.0331 * z * z or math.log(u) < z / 2 + d * (1 - v + math.log(v))):
            return factor * d * v
