"""What survives when `ingest` or `calibrate` is killed.

    python benchmarks/ingest.py kill LOG.csv [--kills 50]

It needs a long log with columns person, item and response; a few tens of thousands of rows are
enough. Unix only.
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

BANKAUDIT = [sys.executable, "-m", "bankaudit"]


def complete(command: list[str]) -> float:
    """Run to the end. The seconds it took are the span in which to kill it."""
    began = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def kill_during(command: list[str], folder: Path, seconds: float, while_writing: bool) -> None:
    """Most of a short run is imports, so half the kills wait for the first draft to appear."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    if while_writing:
        while process.poll() is None and not any(folder.rglob(".bankaudit-draft-*")):
            time.sleep(0.0005)
    time.sleep(random.uniform(0, 0.03 if while_writing else seconds))
    process.kill()
    process.wait()


def survives(
    first: list[str], second: list[str], folder: Path, state: Callable[[], str], kills: int
) -> bool:
    """Kill `second`, which changes what `first` made. All must be as before or as after."""
    saved = folder.with_name("saved")
    complete(first)
    (folder / "_notes.txt").write_text("a user's own file")
    shutil.copytree(folder, saved)
    names = {state(): "as before"}
    seconds = complete(second)
    names[after := state()] = "as after"
    outcomes: Counter[str] = Counter()
    for kill in range(kills):
        shutil.rmtree(folder)
        shutil.copytree(saved, folder)
        kill_during(second, folder, seconds, while_writing=kill % 2 == 1)
        midway = any(folder.rglob(".bankaudit-draft-*")) or any(folder.glob(".bankaudit-comm*"))
        outcome = names.get(state(), "DAMAGED")
        if midway:  # what the kill left behind must not get in the way
            complete(second)
            outcome += ", killed while writing" if state() == after else ", DAMAGED by the rerun"
        outcomes[outcome if (folder / "_notes.txt").exists() else "DAMAGED: a file lost"] += 1
    shutil.rmtree(saved)
    print(f"{second[len(BANKAUDIT)]}: {dict(outcomes)}")
    return not any("DAMAGED" in outcome for outcome in outcomes)


def kill(log: Path, scratch: Path, kills: int) -> bool:
    import pandas as pd

    import bankaudit

    rows, early, late = pd.read_csv(log, dtype=str), scratch / "early.csv", scratch / "late.csv"
    rows[: len(rows) * 6 // 10].to_csv(early, index=False)
    rows[len(rows) // 2 :].to_csv(late, index=False)
    store, bank = scratch / "store", scratch / "bank"

    def store_state() -> str:
        return bankaudit.read_log(store).to_frame().to_csv()

    def bank_state() -> str:
        run = bankaudit.read_run(bank)
        files = [(bank / name).read_text() for name in run.summary["files"] if name.endswith("csv")]
        return str([run.summary["loglik"], *files])

    random.seed(1)
    ingests = [[*BANKAUDIT, "ingest", str(x), "-o", str(store)] for x in (early, late)]
    fits = [[*BANKAUDIT, "calibrate", str(x), "-o", str(bank)] for x in (early, late)]
    return survives(*ingests, store, store_state, kills) & survives(*fits, bank, bank_state, kills)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=["kill"])
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--kills", type=int, default=50)
    arguments = parser.parse_args()
    for log in arguments.logs:
        with tempfile.TemporaryDirectory() as scratch:
            if not kill(log, Path(scratch), arguments.kills):
                sys.exit(1)


if __name__ == "__main__":
    main()
