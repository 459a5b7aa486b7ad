"""What a user waits for before any real work: imports, and compiling on the first run."""

from functools import partial
from tempfile import mkdtemp

from benchmarks.speed.bench import FASTEST_PEER, Bench
from benchmarks.speed.cases import CASES, DEMO
from benchmarks.speed.logs import sized
from benchmarks.speed.measuring import BANKAUDIT, in_turn, of_process, warm
from benchmarks.speed.peers import NAMES

_ROUNDS = 9
_FIRST_RUNS = [
    *("ingest", "calibrate 2pl", "score eap", "audit all", "simulate mit-s"),
    *("bank convert", "bank link", "bank diff", "report"),
]


def startup(bench: Bench) -> None:
    """`--help`, and the whole command on `small` beside the fastest peer's whole process."""
    add = bench.results.table("Start-up", f"Medians of {_ROUNDS} interleaved runs.")
    given, (peer, model) = bench.workload("small"), FASTEST_PEER["small"]
    measures = {
        "`--help`": partial(of_process, [*BANKAUDIT, "--help"]),
        "`calibrate` of `small`": partial(given.command, CASES[f"calibrate {model}"]),
        f"{NAMES[peer]} on `small`": lambda: bench.peers.fit(peer, model, given).process,
    }
    costs = in_turn(measures, _ROUNDS)
    for name, cost in costs.items():
        add({"Process": name, "Seconds": cost.seconds, "MiB": cost.mib, "_cpu": cost.cpu})
    helping, ours, theirs = (cost.seconds for cost in costs.values())
    bench.results.target("`--help`: seconds", helping, "at most", 0.2)
    label = "`small`: our command over the peer's process"
    bench.results.target(label, ours / theirs, "at most", 1.5)


def compiling(bench: Bench) -> None:
    """The first run of each verb after installing; `demo` through both interfaces."""
    add = bench.results.table(
        "The first run",
        "Each verb starts with an empty NUMBA_CACHE_DIR, on a small log. `demo` makes its own.",
    )
    for case in bench.chosen([DEMO, *(CASES[name] for name in _FIRST_RUNS)]):
        with bench.results.attempt(f"the first {case.name}"):
            given = bench.made(sized(case.family or "adaptive", "small"), stored=True)
            first = given.command(case, NUMBA_CACHE_DIR=mkdtemp(dir=bench.scratch))
            later = warm(partial(given.command, case))
            add(
                {"Case": case.name, "First command, s": first.seconds, "MiB": first.mib}
                | {
                    "Later, s": later.seconds,
                    "Compiling, s": max(first.seconds - later.seconds, 0.0),
                }
                | {"Call, s": given.call(case, repeats=2).seconds, "_first_cpu": first.cpu}
            )
