"""What a whole process, or one call, costs."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from math import nan
from pathlib import Path
from statistics import median
from typing import NamedTuple

import bankaudit

BANKAUDIT = [sys.executable, "-m", "bankaudit"]
OUTSIDE = Path(__file__).parent / "outside"
"""Programs that run in a process of their own and import nothing of ours."""

_LIMIT_SECONDS = 900
_NEEDS_ATTENTION = 3  # the command did all its work, so its time counts


class Cost(NamedTuple):
    seconds: float
    cpu: float
    mib: float = nan
    status: int = 0


class Failed(Exception):
    """A case gave no result worth timing."""


def of_process(command: Sequence[object], **environment: object) -> Cost:
    words = list(map(str, command))
    # An installed package has its bytecode, so a checkout must be allowed to keep it too.
    settings = {"PYTHONDONTWRITEBYTECODE": ""} | {k: str(v) for k, v in environment.items()}
    done = subprocess.run(
        [sys.executable, "-IS", OUTSIDE / "timed.py", str(_LIMIT_SECONDS), *words],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    *figures, status = done.stdout.split() or [done.returncode]
    if int(status) not in (0, _NEEDS_ATTENTION):
        raise Failed(f"exit {status} from {' '.join(words)}: {done.stderr.strip()[-400:]}")
    return Cost(*map(float, figures), int(status))


def of_call(work: Callable[[], object]) -> Cost:
    started, cpu = time.perf_counter(), time.process_time()
    work()
    return Cost(time.perf_counter() - started, time.process_time() - cpu)


def warm(measure: Callable[[], Cost]) -> Cost:
    """Measured again if the first try had to compile."""
    before = _compiled()
    cost = measure()
    return cost if _compiled() == before else measure()


def quickest(measure: Callable[[], Cost], repeats: int = 3, within: float = 5.0) -> Cost:
    """The best of up to `repeats` warm runs; no more begin once `within` seconds are spent."""
    costs = [warm(measure)]
    while len(costs) < repeats and sum(cost.seconds for cost in costs) < within:
        costs.append(measure())
    return min(costs)


def in_turn(measures: dict[str, Callable[[], Cost]], rounds: int) -> dict[str, Cost]:
    """Medians of interleaved runs, so that a slow spell of the machine falls on all alike."""
    runs = [[warm(measure) for measure in measures.values()] for _ in range(rounds)]
    return dict(zip(measures, map(_middle, zip(*runs, strict=True)), strict=True))


def _middle(costs: Iterable[Cost]) -> Cost:
    *figures, statuses = zip(*costs, strict=True)
    return Cost(*map(median, figures), max(statuses))


def _compiled() -> dict[Path, int]:
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(bankaudit.__file__).parent)
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.nbi")}
