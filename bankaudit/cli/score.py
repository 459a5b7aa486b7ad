"""`bankaudit score`."""

from pathlib import Path
from typing import Any

import click

from bankaudit.cli import computing
from bankaudit.cli.bank_options import bank_options
from bankaudit.cli.log_options import log_options
from bankaudit.cli.terminal import say
from bankaudit.scoring.settings import METHODS, Settings

_PATH = click.Path(path_type=Path)


def _per_trait(_: click.Context, __: click.Parameter, given: str | None) -> list[float] | None:
    try:
        return None if given is None else [float(value) for value in given.split(",")]
    except ValueError:
        raise click.BadParameter("give one number, or one per trait, as in 0.2,-0.1") from None


@click.command()
@click.argument("log", nargs=-1, required=True, type=_PATH)
@click.option("--bank", required=True, type=_PATH, help="A calibration's folder, or a bank file.")
@click.option("-o", "--output", required=True, type=_PATH, help="CSV file to write.")
@click.option(
    "--method",
    type=click.Choice(METHODS, case_sensitive=False),
    default="eap",
    show_default=True,
    help="wle is mirt's and warm is catR's; they differ only for items with guessing.",
)
@click.option(
    "--prior-mean", callback=_per_trait, metavar="X[,X...]", help="[default: the bank's, else 0]"
)
@click.option(
    "--prior-sd", callback=_per_trait, metavar="X[,X...]", help="[default: the bank's, else 1]"
)
@click.option(
    "--bounds",
    type=float,
    nargs=2,
    metavar="LOW HIGH",
    help="Range of ml scores.  [default: -6 6, or wider for a wide bank]",
)
@click.option(
    "--plausible-values", type=int, default=0, metavar="N", help="Posterior draws to add."
)
@click.option(
    "--covariate",
    "covariates",
    multiple=True,
    metavar="COLUMN",
    help="Condition the plausible values on it. Repeatable.",
)
@click.option("--seed", type=int, default=0, show_default=True, help="Of the plausible values.")
@click.option("--include-pretest", is_flag=True, help="Count responses marked as pretest.")
@click.option("--speed/--no-speed", default=True, help="Add speed, if bank and log have times.")
@computing.threads
@computing.scheduler
@bank_options
@log_options
def command(
    log: tuple[Path, ...],
    bank: Path,
    output: Path,
    log_options: Any,
    bank_options: Any,
    threads: int | None,
    scheduler: str | None,
    **chosen: Any,
) -> None:
    """Estimate each person's ability, with its standard error."""
    settings = Settings(**chosen)
    from bankaudit.api.score import score_and_save

    source = log[0] if len(log) == 1 else list(log)
    scores = score_and_save(
        source, bank, settings, output, log_options, bank_options, threads, scheduler
    )
    say(scores.headline)
    for note in scores.notes:
        say(f"Note: {note}")
    say(f"Saved in {output}")
