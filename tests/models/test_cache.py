import os

from jax._src.compilation_cache import compress_executable

from proxyrank.models.cache import tidy


def test_entries_that_are_cut_short_or_past_the_limit_go(tmp_path):
    whole = compress_executable(os.urandom(1000))
    for age, (name, content) in enumerate({"cut": whole[:500], "new": whole, "old": whole}.items()):
        (entry := tmp_path / f"{name}-cache").write_bytes(content)
        os.utime(entry, (100 - age, 100 - age))
    tidy(tmp_path, largest=2000)
    assert [entry.name for entry in tmp_path.iterdir()] == ["new-cache"]
