"""What the sections of one run share."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.speed.cases import Case
from benchmarks.speed.inputs import Input
from benchmarks.speed.logs import WORKLOADS, Recipe, on_disk
from benchmarks.speed.peers import PeerFit, Peers
from benchmarks.speed.results import Results

FASTEST_PEER = {
    "cat": ("mirt", "2pl"),
    "cat3pl": ("mirt", "3pl"),
    "linear": ("theta", "2pl"),
    "mat": ("r-mirt", "m2pl"),
    "small": ("tam", "2pl"),
}
_FEWEST_PERSONS = 500


@dataclass
class Bench:
    seed: int
    scale: float
    only: str
    logs: Path
    scratch: Path
    peers: Peers
    results: Results
    _inputs: dict[tuple[Path, bool], Input] = field(default_factory=dict)
    _fits: dict[str, PeerFit] = field(default_factory=dict)

    def scaled(self, persons: int) -> int:
        return max(round(persons * self.scale), min(persons, _FEWEST_PERSONS))

    def made(self, recipe: Recipe, stored: bool = False) -> Input:
        persons = recipe.size("persons")
        recipe = recipe.times(self.scaled(persons) / persons, "persons")
        return self.file(on_disk(recipe, self.seed, self.logs) / "log.csv", stored)

    def file(self, csv: Path, stored: bool = False) -> Input:
        if (csv, stored) not in self._inputs:
            self._inputs[csv, stored] = Input(csv, Path(mkdtemp(dir=self.scratch)), stored)
        return self._inputs[csv, stored]

    def workload(self, name: str, stored: bool = False) -> Input:
        return self.made(WORKLOADS[name], stored)

    def peer_fit(self, workload: str) -> PeerFit:
        """The fastest peer's. It takes minutes, so it runs once for all sections."""
        if workload not in self._fits:
            peer, model = FASTEST_PEER[workload]
            self._fits[workload] = self.peers.fit(peer, model, self.workload(workload))
        return self._fits[workload]

    def chosen(self, cases: list[Case]) -> list[Case]:
        return [case for case in cases if re.search(self.only, case.name)]
