"""What every artefact is given.

An artefact is a function of ``Settings``. It writes its figures (PNG and PDF), the numbers behind them (CSV)
and its tables into ``settings.folder``, and returns its section of the report as Markdown.
"""

from dataclasses import dataclass
from pathlib import Path

from bayesrank.priors import Support


@dataclass(frozen=True)
class Settings:
    folder: Path
    seed: int = 0
    runs: int | None = None
    quick: bool = False
    as_printed: bool = False
    workers: int | None = None

    @property
    def support(self) -> Support:
        return Support(radius=3, gap=0.1, norm="euclidean" if self.as_printed else "max")

    @property
    def solver(self) -> str:
        return "mirror" if self.as_printed else "newton"

    def replications(self, full: int) -> int:
        """How many runs or draws to take where the finished artefact takes ``full``."""
        return self.runs or (max(full // 20, 10) if self.quick else full)
