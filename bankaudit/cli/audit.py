"""`bankaudit audit KIND`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bankaudit.cli import computing
from bankaudit.cli.bank_options import bank_options
from bankaudit.cli.log_options import log_options
from bankaudit.cli.terminal import NEEDS_ATTENTION, say, show_run, show_table
from bankaudit.cli.thresholds import THRESHOLDS

if TYPE_CHECKING:
    from bankaudit.audits.combined import Audit

Option = Callable[[Any], Any]
_MOST_SHOWN = 15


def _option(name: str, kind: Any, text: str, **more: Any) -> Option:
    """An audit's setting. One that is not given is not passed on, so its default lives once."""
    return click.option(name, type=kind, default=None, help=text, **more)


_PERIOD = _option(
    "--period",
    click.Choice(["week", "month", "quarter"]),
    "How results over time are grouped.  [default: month]",
)
_PERSONS = click.option(
    "--persons", is_flag=True, default=None, help="Also save tables that name persons."
)
_GROUP = _option(
    "--group",
    str,
    "The log's column of groups: compared for DIF, and allowed for in judging item selection.  "
    "[default for DIF: group]",
    metavar="COLUMN",
)
_SIZES = [
    _option("--min-effect", float, "Least change in b to flag.  [default: 0.2]"),
    _option("--min-slope-ratio", float, "Least ratio of slopes to flag.  [default: 1.3]"),
]

# Each audit's help and options. Audits that share an option list the same object.
AUDITS: dict[str, tuple[str, list[Option]]] = {
    "drift": (
        "Have items changed in difficulty, slope or time since they were calibrated?",
        [
            *_SIZES,
            _option(
                "--min-time-effect", float, "Least change in log time to flag.  [default: 0.1]"
            ),
            _PERIOD,
            click.option(
                "--monitor",
                is_flag=True,
                default=None,
                help="For a job that looks every day: flag only the sequential monitor's alarms.",
            ),
            _option("--false-alarms-per-year", float, "The monitor's budget.  [default: 1]"),
        ],
    ),
    "fit": (
        "Do items follow their curves, are their keys right, and do persons fit?",
        [
            _option("--min-rmsd", float, "Least RMSD beyond chance to flag.  [default: 0.05]"),
            _PERSONS,
        ],
    ),
    "dif": (
        "Do people of equal ability in different groups find an item equally hard?",
        [
            _GROUP,
            _option(
                "--reference", str, "The reference group.  [default: the largest]", metavar="NAME"
            ),
            *_SIZES,
        ],
    ),
    "exposure": (
        "Which items are overused or idle, and where is the bank short?",
        [
            _option("--max-exposure", float, "Highest share of tests for an item.  [default: 0.2]"),
            _option("--min-exposure", float, "Below this, an item is underused.  [default: 0.02]"),
            _option("--content", str, "The bank's column of content areas.", metavar="COLUMN"),
            _option(
                "--design",
                click.Choice(["adaptive", "fixed"]),
                "Fixed forms are not flagged.  [default: judged from the log]",
            ),
            _PERIOD,
        ],
    ),
    "timing": (
        "Is there rapid guessing, speededness, or a fast-and-right pattern?",
        [
            _option(
                "--rapid-fraction",
                float,
                "Rapid: under this part of the mean time.  [default: 0.1]",
            ),
            _option("--rapid-seconds", float, "... and under this many seconds.  [default: 10]"),
            _option(
                "--min-share", float, "Least share of an item's responses to flag.  [default: 0.04]"
            ),
            _PERSONS,
        ],
    ),
    "missingness": (
        "Can item selection and omits be ignored, and what does adaptive selection cost?",
        [
            click.option(
                "--covariate",
                "covariates",
                multiple=True,
                metavar="COLUMN",
                help="A column that the calibration regresses ability on. Repeatable.",
            ),
            _GROUP,
            _SIZES[0],
        ],
    ),
}

_EVERY_AUDIT: list[Option] = [
    click.argument("log", nargs=-1, required=True, type=click.Path(path_type=Path)),
    click.option(
        "--bank", type=click.Path(path_type=Path), help="A calibration's folder, or a bank file."
    ),
    click.option("-o", "--output", type=click.Path(path_type=Path), help="Run folder to write."),
    click.option("--fail-on-flag", is_flag=True, help="Exit 3 if anything is flagged."),
    _option("--fdr", float, "False discovery rate of the whole run.  [default: 0.05]"),
    _option("--cut", float, "A cut score: count the results that recalibrating would change."),
    *THRESHOLDS,
    computing.threads,
    computing.scheduler,
]


@click.group()
def command() -> None:
    """Check a log against a bank, and say what to do with each item."""


def _add(kind: str, purpose: str, own: list[Option]) -> None:
    def run(log: tuple[Path, ...], output: Path | None, fail_on_flag: bool, **given: Any) -> None:
        from bankaudit.api.audit import audit

        options = {name: value for name, value in given.items() if value not in (None, ())}
        result = audit(kind, log[0] if len(log) == 1 else list(log), output=output, **options)
        _show_actions(result)
        show_run(result, output)
        if fail_on_flag and len(result.flags):
            raise SystemExit(NEEDS_ATTENTION)

    for option in reversed([*_EVERY_AUDIT, *own, log_options, bank_options]):
        run = option(run)
    command.command(kind, help=purpose)(run)


def _show_actions(result: "Audit") -> None:
    from bankaudit.reporting.actions import needing_action

    urgent = needing_action(result.recommendations, result.findings)
    if urgent.empty:
        return
    shown = urgent.head(_MOST_SHOWN)
    rows = [[row.item or "(whole test)", row.action, row.reason] for row in shown.itertuples()]
    show_table(["Item", "Action", "Why"], rows)
    if len(urgent) > len(shown):
        say(f"... and {len(urgent) - len(shown):,} more")
    say()


for _kind, (_purpose, _own) in AUDITS.items():
    _add(_kind, _purpose, _own)
_add(
    "all",
    "Run every audit that the log allows, and say what the others lack.",
    list(dict.fromkeys(option for _, own in AUDITS.values() for option in own)),
)
