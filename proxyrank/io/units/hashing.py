"""Hashes of units, which decide their folds on any machine and in any row order."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxyrank.archive import Array

_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)


def mix(words: Array) -> Array:
    """SplitMix64: a bijection of 64-bit words in which every bit moves every other."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words ^= words >> 30
    words *= np.uint64(0xBF58476D1CE4E5B9)
    words ^= words >> 27
    words *= np.uint64(0x94D049BB133111EB)
    words ^= words >> 31
    return words


def hash_ids(ids: pa.Array) -> Array:
    """A hash of each id, text or integer. 7 and '7' are one id, and '007' is another."""
    if pa.types.is_integer(ids.type):
        numbers = ids.to_numpy()
        if numbers.min(initial=0) >= 0 and int(numbers.max(initial=0)) < 10**18:
            return mix(numbers.astype(np.uint64))
        ids = ids.cast(pa.large_string())
    length = pc.binary_length(ids).to_numpy()
    padded = np.asarray(pc.starts_with(ids, "0")) & (length > 1)
    whole = np.asarray(pc.ascii_is_decimal(ids)) & (length <= 18) & ~padded
    hashes = np.empty(len(ids), np.uint64)
    hashes[whole] = mix(ids.filter(whole).cast(pa.uint64()).to_numpy())
    hashes[~whole] = hash_text(ids.filter(~whole))
    return hashes


def hash_text(text: pa.Array | list[str]) -> Array:
    """A 64-bit hash of each string's UTF-8 bytes, taken eight at a time."""
    text = pa.array(text, pa.large_string())
    _, bounds, content = text.buffers()
    bounds = np.frombuffer(bounds, np.int64)[text.offset : text.offset + len(text) + 1]
    padded = np.append(np.frombuffer(content, np.uint8)[bounds[0] : bounds[-1]], np.zeros(8, "u1"))
    word_at = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    start, left = bounds[:-1] - bounds[0], np.diff(bounds)
    hashes = mix(word_at[start] & _FIRST_BYTES[np.minimum(left, 8)])
    longer, done = np.flatnonzero(left > 8), 8
    while len(longer):
        word = word_at[start[longer] + done] & _FIRST_BYTES[np.minimum(left[longer] - done, 8)]
        hashes[longer] = mix(hashes[longer] ^ word)
        done += 8
        longer = longer[left[longer] > done]
    return hashes


def buckets(hashes: Array, count: int, salt: str) -> Array:
    """A number below `count` for each hash. Different salts give independent numbers."""
    salted = mix(hashes ^ hash_text([f"proxyrank {salt}"]))
    return ((salted >> 32) * np.uint64(count) >> 32).view(np.int64)
