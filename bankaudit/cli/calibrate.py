"""`bankaudit calibrate`."""

from pathlib import Path
from typing import Any

import click

from bankaudit.cli import computing
from bankaudit.cli.bank_options import bank_options
from bankaudit.cli.log_options import log_options
from bankaudit.cli.terminal import NEEDS_ATTENTION, show_run

_PATH = click.Path(path_type=Path)


def _choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


@click.command("calibrate")
@click.argument("log", nargs=-1, required=True, type=_PATH)
@click.option(
    "-o", "--output", required=True, type=_PATH, metavar="RUN", help="The folder to write."
)
@click.option(
    "--model",
    type=_choice("2pl", "1pl", "rasch", "3pl", "m2pl", "lognormal"),
    help="[default: the anchors' model; m2pl with --loadings; else 2pl]",
)
@click.option(
    "--prior",
    default="learned",
    show_default=True,
    help="learned, none, or such as 'a=lognormal(0,0.5), c=beta(5,17)'.",
)
@click.option("--loadings", type=_PATH, metavar="FILE", help="`item` and a 0/1 column per trait.")
@click.option(
    "--anchors", type=_PATH, metavar="BANK", help="Items that stay fixed and set the scale."
)
@click.option(
    "--free", multiple=True, metavar="ITEM", help="An anchor to estimate afresh. Repeatable."
)
@click.option(
    "--drifted-anchors",
    type=_choice("free", "report", "ignore"),
    default="free",
    show_default=True,
    help="What to do about anchors that have drifted.",
)
@click.option(
    "--scoring-prior",
    type=_choice("bank", "cohort"),
    default="bank",
    show_default=True,
    help="With anchors: score with their bank's prior, or with this log's cohort.",
)
@click.option("--start", type=_PATH, metavar="BANK", help="Starting values; nothing is fixed.")
@click.option("--group", metavar="COLUMN", help="Fit an ability distribution for each group.")
@click.option("--reference-group", metavar="NAME", help="The group with mean 0 and variance 1.")
@click.option(
    "--covariate",
    "covariates",
    multiple=True,
    metavar="COLUMN",
    help="Regress ability on it. Repeatable.",
)
@click.option("--weight", metavar="COLUMN", help="Person weights.")
@click.option(
    "--population",
    type=_choice("normal", "histogram"),
    default="normal",
    show_default=True,
    help="The shape of the ability distribution.",
)
@click.option(
    "--same-population", is_flag=True, help="Accept unconnected parts that were assigned at random."
)
@click.option(
    "--min-responses",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    metavar="N",
    help="Items with fewer get no estimates.",
)
@click.option(
    "--max-iterations",
    type=click.IntRange(1),
    default=1000,
    show_default=True,
    metavar="N",
    help="The cap on the optimiser's steps.",
)
@click.option("--standard-errors/--no-standard-errors", default=True, help="[default: computed]")
@click.option("--times/--no-times", default=True, help="[default: fitted when the log has them]")
@click.option(
    "--repair/--no-repair",
    default=True,
    help="Test that item selection is ignorable, and correct the fit if not.  [default: on]",
)
@click.option(
    "--save-persons", is_flag=True, help="Also write abilities and speeds to persons.csv."
)
@click.option(
    "--checkpoint-every",
    type=click.FloatRange(0),
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="How often to save progress. The same command resumes an interrupted fit.",
)
@computing.threads
@computing.scheduler
@bank_options
@log_options
def command(log: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Estimate item parameters from a log.

    LOG is a store, or one or more log files. Exits 3 if the fit did not converge or failed its
    self-check, if item selection is not ignorable and the fit could not be corrected for it, or if
    most anchors have drifted.
    """
    from bankaudit.api.calibrate import calibrate

    calibration = calibrate(log[0] if len(log) == 1 else list(log), output, **options)
    show_run(calibration, output)
    if not calibration.usable:
        raise SystemExit(NEEDS_ATTENTION)
