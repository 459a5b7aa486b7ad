"""The other programs: their environments, and what their work costs."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import bankaudit
from benchmarks.speed.inputs import Input
from benchmarks.speed.measuring import OUTSIDE, Cost, Failed, of_process

NAMES = {"mirt": "Python mirt, tuned", "theta": "theta-irt", "tam": "TAM", "r-mirt": "R mirt"}

# mirtCAT does not install beside the current mirt.
_PACKAGES = {"py": ["python=3.12", "pip"], "r": ["r-mirt", "r-tam"], "rcat": ["r-mirtcat"]}


class PeerFit(NamedTuple):
    process: Cost
    seconds: float
    """Of the fitting call alone."""
    estimates: pd.DataFrame


class Replay(NamedTuple):
    rate: float
    """Examinees a second."""
    same: int
    steps: int


class Peers:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def fit(self, peer: str, model: str, given: Input, again: bool = False) -> PeerFit:
        """`again` times a second call, as theta-irt compiles during its first."""
        in_r, answer = peer in ("tam", "r-mirt"), given.scratch / "peer.csv"
        program = self._program("r" if in_r else "py"), OUTSIDE / ("fit.R" if in_r else "fit.py")
        process = of_process([*program, peer, model, given.csv.parent, answer, *["warm"] * again])
        table = pd.read_csv(answer)
        return PeerFit(process, float(table["seconds"][0]), table)

    def rates(self, given: Input, jobs: list[str]) -> dict[str, float]:
        """Python mirt's persons a second, by its name for a scoring method or a rule."""
        answer = given.scratch / "peer.json"
        of_process([self._program("py"), OUTSIDE / "rates.py", given.csv.parent, answer, *jobs])
        return json.loads(answer.read_text())

    def replay(self, given: Input, rule: str, criterion: str, length: int, persons: int) -> Replay:
        """mirtCAT on examinees of ours, and how often it chooses the item that we chose."""
        log = bankaudit.simulate_log(given.truth, rule, length=length, examinees=persons)
        paths = given.truth, given.saved(log.to_frame(), "replayed.csv")
        answer = given.scratch / "peer.txt"
        of_process([self._program("rcat"), OUTSIDE / "replay.R", *paths, criterion, answer])
        seconds, same, steps = answer.read_text().split()
        return Replay(persons / float(seconds), int(same), int(steps))

    def _program(self, name: str) -> Path:
        """The interpreter of an environment, installed on first use."""
        program = self.folder / name / "bin" / ("python" if name == "py" else "Rscript")
        if not program.exists():
            if shutil.which("micromamba") is None:
                raise Failed("Installing the peers needs micromamba on the PATH.")
            create = ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", self.folder / name]
            subprocess.run([*create, *_PACKAGES[name]], check=True)
            if name == "py":
                install = [program, "-m", "pip", "-q", "install"]
                subprocess.run([*install, "mirt", "theta-irt", "pandas"], check=True)
        return program
