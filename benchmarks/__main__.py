"""The speed benchmark: every command and API call, beside the fastest peer or one pass.

It installs the peers and makes the logs on first use, prints Markdown, and exits 1 if a target is
missed or a case fails. Run it on a quiet machine. Unix only.
"""

import argparse
import os
import platform
import signal
import sys
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import bankaudit
from benchmarks.speed.bench import Bench
from benchmarks.speed.cluster import cluster
from benchmarks.speed.fits import fits, options
from benchmarks.speed.grids import growth, shapes
from benchmarks.speed.large import large
from benchmarks.speed.logs import every_recipe
from benchmarks.speed.peers import Peers
from benchmarks.speed.rates import rules, scoring
from benchmarks.speed.real import real
from benchmarks.speed.reports import reports
from benchmarks.speed.results import Results
from benchmarks.speed.startup import compiling, startup

WORK = Path(__file__).parent / "work"
_TARGETED = startup, fits, options, scoring, rules, large, cluster, reports, growth
SECTIONS = {section.__name__: section for section in (*_TARGETED, shapes, real, compiling)}


def parsed() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="sections:\n" + "\n".join(f"  {k:11}{v.__doc__}" for k, v in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help="[default: all]")
    add("--seed", type=int, default=1, help="of the made-up logs")
    add("--peers", type=Path, default=WORK / "peers", metavar="DIR", help="their environments")
    add("--logs", type=Path, default=WORK / "logs", metavar="DIR", help="the cache of logs")
    add("--output", type=Path, metavar="FILE", help="write every figure to this JSON file")
    add(
        "--scale", type=float, default=1, help="a share of the persons, for a trial; targets need 1"
    )
    add("--only", default="", metavar="REGEX", help="in tables of cases, those that match")
    add("--prepare", action="store_true", help="make the logs, and time nothing")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    return arguments


def main() -> int:
    given, minutes = parsed(), {}
    warnings.simplefilter("ignore", UserWarning)  # the API's notes would break up the tables
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the cluster is stopped too
    about = {
        "bankaudit": bankaudit.__version__,
        "Python": platform.python_version(),
        "machine": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "seed": given.seed,
        "scale": given.scale,
    }
    print("# Speed\n\n" + ", ".join(f"{name} {value}" for name, value in about.items()), flush=True)
    results = Results(given.output, about | {"minutes": minutes})
    with TemporaryDirectory() as scratch:
        folders = given.logs.resolve(), Path(scratch), Peers(given.peers.resolve())
        bench = Bench(given.seed, given.scale, given.only, *folders, results)
        if given.prepare:
            for recipe in every_recipe():
                print(bench.made(recipe).csv, flush=True)
            return 0
        for name in given.sections or SECTIONS:
            started = time.monotonic()
            with results.attempt(f"the section {name}"):
                SECTIONS[name](bench)
            minutes[name] = round((time.monotonic() - started) / 60, 2)
    return 0 if results.conclude() else 1


if __name__ == "__main__":
    sys.exit(main())
