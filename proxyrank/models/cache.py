"""Compiled models kept on disk, so that only the first run on a shape of archive compiles."""

import jax
import platformdirs


def keep_compiled_models() -> None:
    """Turn on JAX's persistent cache for this process, in the user's cache folder.

    This changes global JAX state, so the command line calls it and the library never does. A
    folder set in `JAX_COMPILATION_CACHE_DIR` is kept.
    """
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("proxyrank"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
