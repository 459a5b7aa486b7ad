"""`bankaudit simulate`."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bankaudit.cli import computing
from bankaudit.cli.bank_options import bank_options
from bankaudit.cli.terminal import NEEDS_ATTENTION, say, show_run, show_table
from bankaudit.files.logs.options import CHOICES

if TYPE_CHECKING:
    import pandas as pd

_PATH = click.Path(path_type=Path)
_QUOTA = re.compile(r"([^=]+)=(.+):\s*(\d{1,9})(?:-(\d{1,9}))?")
_COLUMNS = {
    "rule": ("Rule", "{}"),
    "mean_seconds": ("Seconds", "{:,.0f}"),
    "time_saving": ("Saving", "{:.1%}"),
    "bias": ("Bias", "{:+.3f}"),
    "mse": ("MSE", "{:.4f}"),
    "correlation": ("r", "{:.3f}"),
    "accuracy": ("Accuracy", "{:.1%}"),
    "chi2": ("Chi2", "{:.1f}"),
    "max_exposure": ("Top rate", "{:.3f}"),
    "unused": ("Unused", "{:.0%}"),
}


def _quotas(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, Any] | None:
    quotas: dict[str, dict[str, list[int]]] = {}
    for text in given:
        if not (match := _QUOTA.fullmatch(text.strip())):
            raise click.BadParameter("write COLUMN=CATEGORY:LEAST-MOST, such as area=algebra:5-8")
        column, category, least, most = match.groups()
        if category in quotas.setdefault(column.strip(), {}):
            raise click.BadParameter(f"{column}={category} is given twice")
        quotas[column.strip()][category] = [int(least), int(most or least)]
    return quotas or None


def _groups(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[Any] | None:
    return [[item.strip() for item in group.split(",")] for group in given] or None


def _setting(name: str, kind: Any, text: str, *alias: str, **more: Any) -> Callable[[Any], Any]:
    """One that is not given is not passed on, so that the design file or the default applies."""
    return click.option(name, *alias, type=kind, default=None, help=text, **more)


@click.command()
@click.option("--bank", type=_PATH, required=True, help="A calibration's folder, or a bank file.")
@click.option("-o", "--output", type=_PATH, help="Run folder to write.")
@_setting("--design", _PATH, "TOML file of these settings. Options override it.")
@_setting("--rule", str, "Repeatable.  [default: mi and mit-s]", "rules", multiple=True)
@_setting("--length", int, "Items in a test, or the most under a stop.  [default: 20]")
@_setting("--examinees", int, "[default: 20000]")
@_setting("--seed", int, "[default: 1]")
@_setting("--cap", float, "Exposure cap of the controls that name none.  [default: 0.2]")
@_setting("--first-item", click.Choice(["random", "best"]), "[default: random]")
@_setting("--scoring", click.Choice(["eap", "map"]), "[default: eap; map for several traits]")
@_setting("--stop-se", float, "Stop at this standard error.")
@_setting("--stop-confidence", float, "Stop once pass or fail is this likely, such as 0.95.")
@_setting("--min-length", int, "Fewest items before a stop.")
@_setting("--cut", float, "Pass mark on the ability scale.")
@_setting("--time-limit", float, "The test ends after this long.", metavar="SECONDS")
@_setting(
    "--quota",
    str,
    "Items per test from a category, as area=algebra:5-8. Repeatable.",
    "quotas",
    multiple=True,
    callback=_quotas,
)
@_setting(
    "--enemies",
    str,
    "Items never to share a test, as A,B. Repeatable.",
    multiple=True,
    callback=_groups,
)
@_setting("--enemy-column", str, "Column with the ids of each item's enemies.")
@_setting("--enemy-set-column", str, "Column with the names of each item's sets of enemies.")
@_setting("--attributes", _PATH, "Table of items with the columns for quotas and enemies.")
@_setting("--encoding", str, "Of the attributes, such as cp1252.  [default: the bank's]")
@_setting(
    "--similar-ids",
    click.Choice(CHOICES["similar_ids"]),
    "Whether ids such as 01 and 1, in the bank and the attributes, are one item.  [default: stop]",
)
@_setting("--ability-mean", float, "Of the examinees.  [default: the bank's population]")
@_setting("--ability-sd", float, "Of the examinees.")
@_setting("--speed-sd", float, "Of the examinees, in log seconds.")
@_setting("--speed-correlation", float, "Of speed with ability.")
@_setting("--uncertainty/--no-uncertainty", bool, "Draw true parameters from the bank's errors.")
@_setting("--min-saving", float, "Gate: least share of MI's time to save.")
@_setting("--max-exposure", float, "Gate: highest share of tests for an item.")
@_setting("--max-precision-loss", float, "Gate: highest rise in MSE, as a share of MI's.")
@_setting("--search/--no-search", bool, "Recommend the fastest design within the gates.")
@_setting(
    "--search-length", int, "Another length to try. Repeatable.", "search_lengths", multiple=True
)
@_setting("--save-log", _PATH, "File for the log of the recommended or last rule.")
@computing.threads
@computing.scheduler
@bank_options
def command(bank: Path, output: Path | None, **given: Any) -> None:
    """Compare item selection rules on time, precision and exposure.

    \b
    Rules     mi, mit-s, mit, gmit, asb, asb-t, random
              several traits: mdpi, kli, and per time mdpi-s, mdpi-t, kli-s, kli-t
    Controls  follow a rule, as in mit-s-r5 or mi-sh0.25:
              -r5 randomesque, -pr progressive-restricted, -fa fade-away,
              -sh Sympson-Hetter, -ie item eligibility

    Exits 3 if a gate fails.
    """
    from bankaudit.api.simulate import simulate

    stated = {name: value for name, value in given.items() if value not in (None, ())}
    result = simulate(bank, output=output, **stated)
    _show_rules(result.rules)
    show_run(result, output)
    if not result.passed:
        raise SystemExit(NEEDS_ATTENTION)


def _show_rules(rules: "pd.DataFrame") -> None:
    def cell(name: str, value: Any) -> str:
        return "" if name != "rule" and math.isnan(value) else _COLUMNS[name][1].format(value)

    names = [name for name in _COLUMNS if name in rules and rules[name].notna().any()]
    rows = [[cell(name, row[name]) for name in names] for row in rules.to_dict("records")]
    show_table([_COLUMNS[name][0] for name in names], rows)
    say()
