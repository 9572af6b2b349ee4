"""Saving on a full disk, and opening what has been damaged."""

from pathlib import Path

import numpy as np
import pytest

import proxyrank as pr
from proxyrank import storage

CASES = Path(__file__).parent / "io/cases"


@pytest.fixture
def archive():
    return pr.read_archive(CASES / "effects.csv")


def test_a_save_that_runs_out_of_room_keeps_the_earlier_file(archive, tmp_path, run_limited):
    archive.save(path := tmp_path / "a.nc")
    before = path.read_bytes()
    result = run_limited(
        *("summarize", CASES / "stray_arm.csv", "--north-star", "profit", "--out", path),
        FSIZE=4096,
    )
    assert result.returncode == 2
    assert "Free some space" in result.stderr and str(path) in result.stderr
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_a_damaged_file_gets_one_line(run_limited):
    result = run_limited("rank", CASES / "damaged.nc")
    assert result.returncode == 2
    assert result.stderr.count("\n") == 1 and "is damaged" in result.stderr


def test_any_changed_byte_or_lost_end_is_noticed(archive, tmp_path):
    archive.save(path := tmp_path / "a.nc")
    content = path.read_bytes()
    for place in np.linspace(0, len(content) - 100, 8).astype(int):
        changed = content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]
        for damaged in (changed, content[:place]):
            path.write_bytes(damaged)
            with pytest.raises(pr.InputError, match="is damaged"):
                pr.Archive.load(path)


def test_damage_that_hangs_hdf5_in_a_file_with_no_checksum(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "TRIAL_SECONDS", 2)
    content = bytearray((CASES.parents[1] / "stored/0.1.0/archive.nc").read_bytes())
    content[3442:3642] = bytes(200)  # in the heap of strings
    (tmp_path / "a.nc").write_bytes(content)
    with pytest.raises(pr.InputError, match="is damaged"):
        pr.Archive.load(tmp_path / "a.nc")


@pytest.mark.parametrize("lost", ["variance", "parent", "excluded_cause"])
def test_an_archive_that_lacks_a_part(archive, tmp_path, lost):
    storage.save_netcdf(archive.data.drop_vars(lost), tmp_path / "a.nc", "archive")
    with pytest.raises(pr.InputError, match="is damaged"):
        pr.Archive.load(tmp_path / "a.nc")


def test_terminal_escapes_in_a_stored_name_are_dropped(archive, tmp_path):
    coloured = [f"\x1b[31m{name}" for name in archive.metrics]
    data = archive.data.assign_coords(metric=coloured).assign_attrs(north_star=coloured[0])
    storage.save_netcdf(data, tmp_path / "a.nc", "archive")
    assert pr.Archive.load(tmp_path / "a.nc").metrics == archive.metrics
