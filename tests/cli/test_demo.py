import re

from click.testing import CliRunner

import proxyrank as pr
from proxyrank.cli import main


def test_demo_shows_the_posterior_beside_the_truth_and_keeps_its_archive(tmp_path):
    saved = tmp_path / "demo.nc"
    result = CliRunner().invoke(main, ["demo", "--save", str(saved)], catch_exceptions=False)
    assert "simulated archive" in result.stdout
    assert re.search(r"P\(best\).*true ρ +ols_r +re_rho", result.stdout)
    assert float(re.search(r"posterior +([\d.]+)%", result.stdout)[1]) > 70
    assert len(pr.read_archive(saved).candidates) == 69
