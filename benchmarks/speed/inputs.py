"""A log and all that derives from it, made on first use; and the cost of a case on it."""

import shutil
import sys
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

import bankaudit
from benchmarks.speed.cases import CASES, Case
from benchmarks.speed.measuring import (
    BANKAUDIT,
    OUTSIDE,
    Cost,
    Failed,
    of_call,
    of_process,
    quickest,
)


class Input:
    """The attributes are what `cases.Its` can name."""

    def __init__(self, csv: Path, scratch: Path, stored: bool) -> None:
        """Commands read a store made from `csv` if `stored`, and otherwise the file itself."""
        self.csv, self.scratch, self.stored = csv, scratch, stored
        self.truth, self.loadings = csv.with_name("truth.csv"), csv.with_name("loadings.csv")
        self._written: set[str] = set()

    def command(self, case: Case, *more: object, **environment: object) -> Cost:
        """One run of the whole command, which finds no earlier output."""
        output = self._output(case)
        words = [*BANKAUDIT, *case.words(self._on_disk), *more, "-o", output]
        self._written.discard(case.name)
        shutil.rmtree(output.parent, ignore_errors=True)
        output.parent.mkdir(parents=True)
        cost = of_process(words, **environment)
        self._written.add(case.name)
        for table in case.writes if {"option", "timestamp"} <= set(self.columns) else ():
            if not (output / f"{table}.csv").exists():
                raise Failed(f"{case.name} wrote no {table}.csv, so part of it did not run")
        return cost

    def call(self, case: Case, repeats: int = 3, within: float = 5.0) -> Cost:
        """Through the API, with the log already in memory and nothing written."""
        work = case.call(self.in_memory)
        return quickest(lambda: of_call(work), repeats, within)

    def output_of(self, case: Case) -> Path:
        if case.name not in self._written:
            self.command(case)
        return self._output(case)

    def in_memory(self, part: str) -> Any:
        return _responses(self.log) if part == "log" else self._on_disk(part)

    @property
    def log(self) -> Path:
        return self.output_of(CASES["ingest"]) if self.stored else self.csv

    @property
    def bank(self) -> Path:
        truth = pd.read_csv(self.truth, nrows=10) if self.truth.exists() else pd.DataFrame()
        model = "m2pl" if "a2" in truth else "3pl" if any(truth.get("g", [])) else "2pl"
        return self.output_of(CASES[f"calibrate {model}"])

    @property
    def audited(self) -> Path:
        return self.output_of(CASES["audit all"])

    @cached_property
    def persons(self) -> int:
        return _responses(self.log).n_attempts

    @cached_property
    def responses(self) -> int:
        return _responses(self.log).n_responses

    @cached_property
    def columns(self) -> list[str]:
        return list(pd.read_csv(self.csv, nrows=0))

    @cached_property
    def anchors(self) -> Path:
        """Five in six of the true items."""
        truth = pd.read_csv(self.truth)
        return self.saved(truth[: len(truth) * 5 // 6], "anchors.csv")

    @cached_property
    def attributes(self) -> Path:
        """Four content areas, and sets of three enemies."""
        table = pd.read_csv(self.truth, usecols=["item"])
        table["area"] = ["abcd"[row % 4] for row in table.index]
        table["enemy_set"] = [f"set{row // 3}" for row in table.index]
        return self.saved(table, "attributes.csv")

    @cached_property
    def one_pass(self) -> tuple[float, float]:
        """Seconds of the pass alone, and of a process that reads the CSV and makes it."""
        answer, alone = self.scratch / "pass.txt", []

        def measure() -> Cost:
            cost = of_process([sys.executable, OUTSIDE / "one_pass.py", self.csv, answer])
            alone.append(float(answer.read_text()))
            return cost

        process = quickest(measure, within=0.7)
        return min(alone), process.seconds

    def saved(self, table: pd.DataFrame, name: str) -> Path:
        table.to_csv(self.scratch / name, index=False)
        return self.scratch / name

    def _on_disk(self, part: str) -> Any:
        return getattr(self, part)

    def _output(self, case: Case) -> Path:
        return self.scratch / case.name.replace(" ", "-") / case.output_name


@lru_cache(1)
def _responses(log: Path) -> bankaudit.Responses:
    return bankaudit.read_log(log)
