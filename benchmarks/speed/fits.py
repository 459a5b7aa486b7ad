"""Calibration beside the fastest peer, and the other work on `cat` beside its calibration."""

from functools import partial

import pandas as pd

import bankaudit
from benchmarks.speed.bench import FASTEST_PEER, Bench
from benchmarks.speed.cases import CASES, Case
from benchmarks.speed.likelihood import in_mirt_layout, loglik
from benchmarks.speed.logs import CAT_WITH_PEOPLE, FIVE_TRAITS
from benchmarks.speed.measuring import Cost, in_turn, quickest
from benchmarks.speed.peers import NAMES

# The least ratio of the peer's time to ours.
_LEAST = {
    "cat": {("fit", "fit"): 40, ("fit", "command"): 12},
    "cat3pl": {("fit", "fit"): 20},
    "linear": {("fit", "fit"): 5, ("process", "command"): 3},
    "mat": {("fit", "command"): 30},
}


def plain_fit(model: str) -> Case:
    """What the peers compute: point estimates, without priors."""
    options = {"prior": "none", "standard_errors": False, "times": False}
    return CASES[f"calibrate {model}"].but(f"plain {model}", **options)


def fits(bench: Bench) -> None:
    """The 2PL, 3PL and two-trait workloads beside the fastest peer on each; five traits."""
    add = bench.results.table(
        "Calibration, beside the fastest peer",
        "A fit is point estimates from data in memory, without priors. The command is the default "
        "`calibrate` of the CSV, with validation, standard errors, times and the report. One "
        "evaluator gives both log-likelihoods.",
    )
    for name, (_, model) in FASTEST_PEER.items():
        if bench.chosen([CASES[f"calibrate {model}"]]):
            with bench.results.attempt(f"calibration of {name}"):
                add(_beside_peer(bench, name))
    if bench.chosen([CASES["calibrate m2pl"]]):
        _five_traits(bench)


def _five_traits(bench: Bench) -> None:
    add = bench.results.table("Five traits", "20,000 adaptive tests of 40 items, out of 500.")
    with bench.results.attempt("five traits"):
        given = bench.made(FIVE_TRAITS)
        cost = quickest(partial(given.command, CASES["calibrate m2pl"]))
        add({"Command, s": cost.seconds, "MiB": cost.mib})
        bench.results.target("Five traits: MiB", cost.mib, "under", 1024)
        ratio = cost.seconds / bench.peer_fit("mat").seconds
        bench.results.target("Five traits: command over R mirt's fit of `mat`", ratio, "at most", 1)


def _beside_peer(bench: Bench, name: str) -> dict[str, object]:
    (peer, model), given = FASTEST_PEER[name], bench.workload(name)
    theirs, case = bench.peer_fit(name), plain_fit(model)
    measures = {"ours": partial(given.command, CASES[f"calibrate {model}"])}
    if theirs.process.seconds < 10:
        measures["peer"] = lambda: bench.peers.fit(peer, model, given).process
    costs: dict[str, Cost] = {"peer": theirs.process} | in_turn(measures, 3)
    if peer == "theta":
        theirs = bench.peers.fit(peer, model, given, again=True)
    of_peer = {"fit": theirs.seconds, "process": costs["peer"].seconds}
    ours = {"fit": given.call(case).seconds, "command": costs["ours"].seconds}

    log, table = pd.read_csv(given.csv), theirs.estimates
    fit: bankaudit.Calibration = case.call(given.in_memory)()
    gain = loglik(log, *in_mirt_layout(fit)) - loglik(log, table, table.get("correlation", [1])[0])
    for (its, our), least in _LEAST.get(name, {}).items():
        label = f"`{name}`: the peer's {its} over our {our}"
        bench.results.target(label, of_peer[its] / ours[our], "at least", least)
    if name == "cat":
        bench.results.target("`cat`: MiB of the command", costs["ours"].mib, "at most", 500)
    if name == "mat":
        bench.results.target("`mat`: our log-likelihood less the peer's", gain, "at least", 0)
    return {
        "Log": f"`{name}`",
        "Peer": NAMES[peer],
        "Peer's fit, s": of_peer["fit"],
        "Our fit, s": ours["fit"],
        "Peer's process, s": of_peer["process"],
        "Our command, s": ours["command"],
        "Peer's MiB": costs["peer"].mib,
        "Our MiB": costs["ours"].mib,
        "Our log-likelihood less the peer's": gain,
    }


def options(bench: Bench) -> None:
    """Times, anchors, groups, a covariate and each audit, beside the plain calibration of `cat`."""
    add = bench.results.table(
        "Beside the plain calibration of `cat`",
        "The CSV has a group and an age for each person. Commands are medians of three "
        "interleaved runs; calls are the best of three.",
    )

    def compare(name: str, ours: Cost, plain: Cost, of: str, bound: float) -> None:
        ratio = ours.seconds / plain.seconds
        add({"Case": name, "Seconds": ours.seconds, "Beside": of, "Ratio": ratio})
        bench.results.target(f"`cat`: {name} over {of}", ratio, "at most", bound)

    given, plain = bench.made(CAT_WITH_PEOPLE), CASES["calibrate 2pl"]
    for variant in "anchors", "groups", "covariate":
        with bench.results.attempt(f"cat with {variant}"):
            ours = given.call(CASES[f"calibrate {variant}"])
            compare(f"the call with {variant}", ours, given.call(plain), "the plain call", 2)
    audits = [case for case in CASES.values() if case.verb.startswith("audit")][:-1]  # not `all`
    cases = [plain, plain.but("no times", times=False), *audits]
    with bench.results.attempt("times and audits of cat"):
        costs = in_turn({case.name: partial(given.command, case) for case in cases}, 3)
        default = costs.pop(plain.name)
        compare("`calibrate`", default, costs.pop("calibrate no times"), "`--no-times`", 1.3)
        for name, cost in costs.items():
            compare(f"`{name}`", cost, default, "`calibrate`", 2)
