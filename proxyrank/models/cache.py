"""Compiled models kept on disk, so that only the first run on a shape of archive compiles."""

from pathlib import Path

import jax
import platformdirs
from jax._src.compilation_cache import decompress_executable

LARGEST_CACHE = 50 * 2**20  # bytes; every entry is read at start-up


def keep_compiled_models() -> None:
    """Turn on JAX's persistent cache for this process, in the user's cache folder.

    Only `bivariate` and users' own models compile. This changes global JAX state, so the command
    line calls it and the library never does. A folder set in `JAX_COMPILATION_CACHE_DIR` is kept,
    and is its owner's to look after.
    """
    if not jax.config.values["jax_compilation_cache_dir"]:
        folder = platformdirs.user_cache_path("proxyrank")
        tidy(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def tidy(folder: Path, largest: int = LARGEST_CACHE) -> None:
    """Remove the oldest entries past the limit, and any that was cut short: JAX never mends one."""
    kept = 0
    for entry in sorted(folder.glob("*-cache"), key=lambda path: -path.stat().st_mtime):
        kept += entry.stat().st_size
        if kept > largest or not _is_whole(entry):
            entry.unlink(missing_ok=True)


def _is_whole(entry: Path) -> bool:
    try:
        return bool(decompress_executable(entry.read_bytes()))
    except Exception:  # its type depends on which compression library JAX found
        return False
