"""`large` on a real Dask cluster of two workers on loopback, beside the same work in-process."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Client

from benchmarks.speed.bench import Bench
from benchmarks.speed.cases import CASES, Case
from benchmarks.speed.inputs import Input
from benchmarks.speed.logs import sized
from benchmarks.speed.measuring import Cost, Failed, warm

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_START_SECONDS = 60


def cluster(bench: Bench) -> None:
    """Calibration, also with a worker killed; scoring, `audit all` and simulation."""
    add = bench.results.table(
        "The large log on a cluster",
        "A scheduler and two one-thread workers on 127.0.0.1, which have already run each command "
        "on a small log. Commands read the store. The workers' MiB is the larger one's peak so "
        "far. The killed worker is restarted by Dask's nanny.",
    )
    given, small = bench.workload("large", True), bench.made(sized("adaptive", "small"), True)
    simulated = CASES["simulate mit-s"].but("large", examinees=bench.scaled(200_000))
    cases = [CASES["calibrate 2pl"], CASES["score eap"], CASES["audit all"], simulated]
    tasks: list[int] = []

    def on_cluster(case: Case) -> Cost:
        before, cost = _tasks(client), given.command(case)
        tasks.append(_tasks(client) - before)
        return cost

    def compare(case: Case, moved: Case, here: Cost, there: Cost) -> None:
        differing = _differing(given.output_of(case), given.output_of(moved))
        name = f"`{case.verb}`" + ", a worker killed" * ("killed" in moved.name)
        add(
            {"Command": name, "In-process, s": here.seconds, "Cluster, s": there.seconds}
            | {"Ratio": there.seconds / here.seconds, "In-process MiB": here.mib}
            | {"Driver's MiB": there.mib, "Workers' MiB": _peak_mib(client)}
            | {"Tables": f"differ: {', '.join(differing)}" if differing else "identical"}
        )
        bench.results.target(f"Cluster: tables that differ, {name}", len(differing), "at most", 0)

    with _two_workers(bench.scratch) as client:
        for case in bench.chosen(cases):
            with bench.results.attempt(f"{case.name} on the cluster"):
                moved = case.but("on the cluster", scheduler=client.scheduler.address)
                small.command(moved.but("", examinees=1000) if case is simulated else moved)
                here = warm(partial(given.command, case))
                there = warm(partial(on_cluster, moved))
                compare(case, moved, here, there)
                if case.verb == "calibrate":
                    label = "Cluster: `calibrate` of `large` over the in-process time"
                    bench.results.target(label, there.seconds / here.seconds, "at most", 1.5)
                    killed, half = moved.but("killed"), tasks[-1] // 2
                    compare(case, killed, here, _with_a_kill(client, given, killed, half))


def _with_a_kill(client: Client, given: Input, case: Case, after_tasks: int) -> Cost:
    """Nearly all of a calibration's tasks are passes of the fit, so half of them is mid-fit."""
    victim, due = min(client.run(os.getpid).values()), _tasks(client) + after_tasks
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(given.command, case)
        while _tasks(client) < due:
            if running.done():
                running.result()
                raise Failed("the fit ended before a worker could be killed")
            time.sleep(0.1)
        os.kill(victim, signal.SIGKILL)
        cost = running.result()
    client.wait_for_workers(2, _START_SECONDS)
    return cost


def _tasks(client: Client) -> int:
    return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


def _peak_mib(client: Client) -> float:
    peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return max(peaks.values()) / (2**20 if sys.platform == "darwin" else 2**10)


def _differing(one: Path, other: Path) -> list[str]:
    """The CSV files that are not the same, byte for byte."""
    ours, theirs = (
        {path.name: path.read_bytes() for path in output.parent.rglob("*.csv")}
        for output in (one, other)
    )
    if not ours:
        raise Failed(f"no table to compare in {one}")
    return sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name))


@contextmanager
def _two_workers(scratch: Path) -> Iterator[Client]:
    card = scratch / "scheduler.json"
    with ExitStack() as stack:
        stack.enter_context(_dask(scratch, "scheduler", "--port", "0", "--scheduler-file", card))
        address = _address(card)
        for _ in range(2):
            stack.enter_context(
                _dask(scratch, "worker", address, "--nthreads", "1", "--local-directory", scratch)
            )
        client = stack.enter_context(Client(address, set_as_default=False))
        client.wait_for_workers(2, _START_SECONDS)
        yield client


@contextmanager
def _dask(scratch: Path, *words: Any) -> Iterator[None]:
    """A `dask` command in a process group of its own, which ends with all its children."""
    with (scratch / "dask.log").open("a") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *words, *_LOOPBACK],
            stdout=log,
            stderr=log,
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""},
            start_new_session=True,
        )
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _address(card: Path) -> str:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with suppress(FileNotFoundError, json.JSONDecodeError):
            return json.loads(card.read_text())["address"]
        time.sleep(0.1)
    raise Failed(f"the scheduler did not start: {card.with_name('dask.log').read_text()[-400:]}")
