"""Every case through both interfaces, beside one pass: as the log grows, and on unusual shapes."""

from itertools import pairwise
from typing import Any

from benchmarks.speed.bench import Bench
from benchmarks.speed.cases import CASES, Case
from benchmarks.speed.inputs import Input
from benchmarks.speed.logs import FAMILIES, SHAPES, SIZES, sized
from benchmarks.speed.measuring import Cost, warm
from benchmarks.speed.results import figure

METHOD = (
    "A command runs once, with compiled code cached. A call is the API with the log in memory and "
    "nothing written. One pass is each person's 2PL log-likelihood at one ability, in NumPy on one "
    "thread. A call is measured in such passes, and a command in processes that read the CSV with "
    "pyarrow and make one."
)
_ON_SHAPES = ["ingest", "calibrate 2pl", "calibrate 3pl", "score eap", "score wle"]
_ON_SHAPES += [name for name in CASES if name.startswith("audit") and name != "audit all"]


def row_of(case: Case, given: Input) -> dict[str, Any]:
    command = warm(lambda: given.command(case))
    call = given.call(case, within=0.3)
    return {
        "Case": case.name + " (exit 3)" * bool(command.status),
        "Command, s": command.seconds,
        "MiB": command.mib,
        "Command, passes": command.seconds / given.one_pass[1],
        "Call, s": call.seconds,
        "Call, passes": call.seconds / given.one_pass[0],
        "_command_cpu": command.cpu,
        "_call_cpu": call.cpu,
        "_pass_seconds": given.one_pass,
        "_responses": given.responses,
    }


def growth(bench: Bench) -> None:
    """Every verb, model, method, audit and rule on a small, a usual and a tenfold log."""
    bench.results.table("Growth with the log", f"Commands read a store. {METHOD}")
    steps: dict[str, list[tuple[Cost, Cost, str]]] = {}
    for family in FAMILIES:
        cases = bench.chosen([case for case in CASES.values() if case.family == family])
        with bench.results.attempt(f"the {family} logs"):
            for case, costs in _grown(bench, family, cases) if cases else ():
                for before, after in pairwise(costs):
                    steps.setdefault(case.verb, []).append((before, after, case.variant))
    for verb, pairs in steps.items():
        for what, unit, bound in ("time", "seconds", 12), ("memory", "mib", 10):
            ratio, variant = max((getattr(b, unit) / getattr(a, unit), v) for a, b, v in pairs)
            worst = f" (worst: {variant})" * bool(variant)
            label = f"`{verb}`: growth of {what} for ten times the input{worst}"
            bench.results.target(label, ratio, "at most", bound)


def _grown(bench: Bench, family: str, cases: list[Case]) -> list[tuple[Case, list[Cost]]]:
    inputs = {size: bench.made(sized(family, size), stored=True) for size in SIZES}
    add = bench.results.table(
        f"Growth: {family} logs",
        "Each cell gives the small, the usual and the tenfold log: "
        + " / ".join(f"{given.responses:,}" for given in inputs.values())
        + " responses, on which one pass takes "
        + " / ".join(figure(given.one_pass[0] * 1000) for given in inputs.values())
        + " ms.",
    )
    # A size at a time, so that one log is in memory; a row is printed with its last size.
    rows: dict[str, list[dict[str, Any]]] = {case.name: [] for case in cases}
    grown = []
    for size, given in inputs.items():
        for case in cases:
            with bench.results.attempt(f"{case.name}, {size} log"):
                rows[case.name].append(row_of(case, given))
            if size == "tenfold" and (found := rows[case.name]):
                names = [name for name in found[0] if name != "Case" and name[0] != "_"]
                cells = {name: " / ".join(figure(row[name]) for row in found) for name in names}
                add({"Case": max(row["Case"] for row in found)} | cells | {"_sizes": found})
                costs = [Cost(row["Command, s"], row["_command_cpu"], row["MiB"]) for row in found]
                grown += [(case, costs)] * (len(found) == len(SIZES))
    return grown


def shapes(bench: Bench) -> None:
    """Many thin items, and very long, very short and very unequal tests."""
    described = "; ".join(
        f"{name}, {recipe.size('persons'):,} persons, {recipe.size('items'):,} items, "
        f"{'up to ' * recipe.unequal}{recipe.size('length')} each"
        for name, recipe in SHAPES.items()
    )
    add = bench.results.table("Unusual shapes", f"The logs: {described}. {METHOD}")
    for name, recipe in SHAPES.items():
        for case in bench.chosen([CASES[each] for each in _ON_SHAPES]):
            with bench.results.attempt(f"{case.name}, {name}"):
                add({"Log": name} | row_of(case, bench.made(recipe, stored=True)))
