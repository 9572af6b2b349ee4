"""What a team brings to a report, beside its archive."""

from dataclasses import dataclass

from proxyrank.archive import Archive
from proxyrank.decisions import Proxy
from proxyrank.decisions.single_metrics import weights_in
from proxyrank.decisions.thresholds import ShipRule
from proxyrank.io.naming import find_name


@dataclass(frozen=True)
class Practice:
    """How launches are decided today. The fields are the arguments of `write_report`."""

    proxy: Proxy | None = None
    cost: float | None = None
    incumbent: str | None = None
    matured: Archive | None = None

    def check(self, archive: Archive) -> None:
        """Refuse what does not go with the archive, before the time of a fit is spent."""
        ShipRule(self.cost or 0.0).check()
        if self.incumbent is not None:
            find_name(self.incumbent, archive.candidates, "candidate", "the archive")
        if self.proxy is not None:
            weights_in(self.proxy, archive)
            if self.matured is not None:
                self.proxy.read(self.matured, north_star=True)
