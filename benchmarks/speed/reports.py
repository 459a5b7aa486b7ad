"""Size, writing time and opening time of the reports of a bank of 5,000 items."""

import shutil
import time
from functools import partial
from pathlib import Path

from playwright.sync_api import sync_playwright

import bankaudit
from bankaudit.reporting.render import render_run
from benchmarks.speed.bench import Bench
from benchmarks.speed.cases import CASES
from benchmarks.speed.logs import sized
from benchmarks.speed.measuring import of_call, quickest, warm


def reports(bench: Bench) -> None:
    """The pages of `calibrate`, `audit all` and `report`, in Chromium."""
    add = bench.results.table(
        "Reports on 5,000 items",
        "A page is usable when its tables answer, and drawn when it has no more to draw unasked. "
        "Opening times are the best of two.",
    )
    given, target = bench.made(sized("bank", "tenfold"), stored=True), bench.results.target
    for case in bench.chosen([CASES["calibrate 2pl"], CASES["audit all"], CASES["report"]]):
        with bench.results.attempt(f"the report of {case.name}"):
            command, page = warm(partial(given.command, case)), given.output_of(case)
            name, writing = f"Report of `{case.verb}`", None
            if page.is_dir():
                run, page = bankaudit.read_run(page), page / "report.html"
                writing = quickest(partial(of_call, partial(render_run, run))).seconds
                target(f"{name}: share of the command", writing / command.seconds, "under", 0.2)
            size, (usable, drawn) = page.stat().st_size / 1e6, min(_opening(page) for _ in "12")
            add(
                {"Command": f"`{case.verb}`", "Seconds": command.seconds, "Writing, s": writing}
                | {"MB": size, "Usable, s": usable, "Drawn, s": drawn}
            )
            target(f"{name}: MB", size, "under", 15)
            target(f"{name}: seconds until usable", usable, "at most", 2)


def _opening(path: Path) -> list[float]:
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start, marks = time.perf_counter(), []
        page.goto(path.as_uri(), wait_until="commit")
        for state in "usable", "ready":
            page.wait_for_function(f"() => document.body?.dataset.{state}", timeout=120_000)
            marks.append(time.perf_counter() - start)
    return marks
