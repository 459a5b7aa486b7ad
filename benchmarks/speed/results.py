"""Figures and targets, printed as Markdown as they come and kept in a JSON file."""

import json
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from math import isfinite
from pathlib import Path
from typing import Any

_COMPARISONS = {"at most": operator.le, "at least": operator.ge, "under": operator.lt}


class Results:
    def __init__(self, output: Path | None, about: dict[str, Any]) -> None:
        self.output, self.about = output, about
        self.tables: dict[str, list[dict[str, Any]]] = {}
        self.targets: list[dict[str, Any]] = []
        self.failures: list[dict[str, str]] = []

    def table(self, title: str, method: str = "") -> Callable[[dict[str, Any]], None]:
        """A function that adds a row. The first row's keys are the table's columns.

        A key that starts with an underscore goes to the JSON file only.
        """
        print(f"\n## {title}\n" + f"\n{method}\n" * bool(method), flush=True)
        rows = self.tables[title] = []

        def add(row: dict[str, Any]) -> None:
            rows.append(row)
            columns = [column for column in rows[0] if not column.startswith("_")]
            if len(rows) == 1:
                _print_row(columns)
                print("|" + "---|" * len(columns))
            _print_row(map(row.get, columns))
            self.save()

        return add

    def target(self, what: str, measured: float, comparison: str, bound: float) -> None:
        met = bool(_COMPARISONS[comparison](measured, bound))
        self.targets.append(
            {"what": what, "comparison": comparison, "bound": bound}
            | {"measured": float(measured), "met": met}
        )

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """A failure inside is reported, and the run goes on."""
        try:
            yield
        except Exception as error:
            reason = " ".join(f"{type(error).__name__}: {error}".split())
            self.failures.append({"what": what, "reason": reason})
            print(f"FAILED {what}: {reason}", file=sys.stderr, flush=True)

    def conclude(self) -> bool:
        """Print the targets. True if all were met and nothing failed."""
        add = self.table("Targets")
        for each in self.targets:
            bound, result = f"{each['comparison']} {each['bound']:,g}", each["met"]
            row = {"Measure": each["what"], "Target": bound, "Measured": each["measured"]}
            add(row | {"Result": "met" if result else "MISSED"})
        for each in self.failures:
            row = {"Measure": each["what"], "Target": "runs", "Measured": each["reason"][-200:]}
            add(row | {"Result": "FAILED"})
        self.save()
        return not self.failures and all(each["met"] for each in self.targets)

    def save(self) -> None:
        if self.output is not None:
            kept = {"tables": self.tables, "targets": self.targets, "failures": self.failures}
            self.output.write_text(json.dumps(self.about | kept, indent=1) + "\n")


def figure(value: Any) -> str:
    """Three significant digits, or the whole number."""
    if isinstance(value, int) or (isinstance(value, float) and abs(value) >= 100):
        return f"{value:,.0f}"
    if isinstance(value, float):
        return f"{value:.3g}" if isfinite(value) else ""
    return "" if value is None else str(value).replace("|", "\\|")


def _print_row(cells: Iterable[Any]) -> None:
    print(f"| {' | '.join(map(figure, cells))} |", flush=True)
