from types import SimpleNamespace

from proxyrank.report.blocks import Alert, Picture
from proxyrank.report.decisions import section


def test_the_report_section(past, unrelated, draw):
    def blocks(archive):
        return list(section(SimpleNamespace(archive=archive, seed=0)))

    assert sum(isinstance(block, Picture) for block in blocks(past)) == 3
    assert [type(block) for block in blocks(unrelated)] == [Alert]
    assert str(blocks(draw(300, 2, level="variances")[0])).count("Not run") == 3


def test_the_report_of_a_large_archive_resamples_less(past, monkeypatch):
    monkeypatch.setattr("proxyrank.report.decisions.RESAMPLING_WORK", 1)
    assert "over 10 resamples" in str(list(section(SimpleNamespace(archive=past, seed=0))))
