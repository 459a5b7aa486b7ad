"""`large`: a million persons, 5,000 items and 40 million responses."""

import sys
from functools import partial

from benchmarks.speed.bench import Bench
from benchmarks.speed.cases import CASES
from benchmarks.speed.measuring import Cost, in_turn, of_process, warm

_BARE_READ = "import sys, pyarrow.csv; pyarrow.csv.read_csv(sys.argv[1])"


def large(bench: Bench) -> None:
    """Ingest beside pyarrow's bare read; calibration beside the peer's fit of `cat`."""
    add, target = bench.results.table("The large log", "Whole commands."), bench.results.target
    file, store = bench.workload("large"), bench.workload("large", stored=True)

    def show(name: str, cost: Cost) -> None:
        add({"Process": name, "Seconds": cost.seconds, "MiB": cost.mib, "_cpu": cost.cpu})

    with bench.results.attempt("ingest of large"):
        bare = partial(of_process, [sys.executable, "-c", _BARE_READ, file.csv])
        costs = in_turn({"bare": bare, "ours": partial(store.command, CASES["ingest"])}, 3)
        show("pyarrow's bare read of the CSV", costs["bare"])
        show("`ingest`", costs["ours"])
        ratio = costs["ours"].seconds / costs["bare"].seconds
        target("`large`: `ingest` over pyarrow's bare read", ratio, "at most", 2.5)
        target("`large`: MiB of `ingest`", costs["ours"].mib, "at most", 2048)
    for source, given in ("the store", store), ("the CSV", file):
        with bench.results.attempt(f"calibration of large from {source}"):
            cost = warm(partial(given.command, CASES["calibrate 2pl"]))
            show(name := f"`calibrate` of {source}", cost)
            target(f"`large`: MiB of {name}", cost.mib, "at most", 2048)
            ratio = cost.seconds / bench.peer_fit("cat").seconds
            target(f"`large`: {name} over the peer's fit of `cat`", ratio, "under", 1)
    with bench.results.attempt("the peer on cat"):
        show("Python mirt on `cat`", bench.peer_fit("cat").process)
