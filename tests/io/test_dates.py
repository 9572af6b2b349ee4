import pandas as pd
import pytest

import proxyrank as pr
from proxyrank.io.dates import to_times


@pytest.mark.parametrize(
    "written",
    [
        ["2026-02-01", "2026-01-13"],
        ["2/1/26", "1/13/26"],
        ["01/02/2026", "13/01/2026"],
        ["2026-02-01", "13-01-2026"],
        ["1.2.2026", "Jan 13, 2026"],
        ["20260201", "20260113"],
        ["2026/02/01", "13-Jan-26"],
        ["46054", "46035"],
        ["2026-02-01", "46035"],
    ],
)
def test_the_column_shows_whether_the_day_comes_first(written):
    assert to_times(pd.Series(written), serials=True).astype(str).tolist() == [
        "2026-02-01",
        "2026-01-13",
    ]


@pytest.mark.parametrize(
    ("dates", "reason"),
    [
        (["1/2/26", "3/4/26"], "could be day or month first"),
        (["13/1/26", "1/13/26"], "could be day or month first"),
        (["2026-01-05", "12"], "'12' is not a date"),
    ],
)
def test_a_doubtful_date_stops_only_what_needs_dates(cases, tmp_path, dates, reason):
    table = pd.read_csv(cases / "effects.csv")
    for name, rows, date in zip("ab", (table[:160], table[160:]), dates, strict=True):
        rows.assign(date=date).to_csv(tmp_path / f"{name}.csv", index=False)
    assert len(pr.read_archive(tmp_path).experiments) == 80
    for needs in ({"since": "2026-01-01"}, {"snapshot": "last"}):
        with pytest.raises(pr.InputError, match=reason):
            pr.read_archive(tmp_path, **needs)


def test_short_dates(cases):
    archive = pr.read_archive(cases / "short_dates.csv", since="2026-01-17")
    assert archive.experiments == ["exp-04", "exp-05"]
