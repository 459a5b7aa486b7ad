"""The entry point: the list of commands, and errors turned into messages."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from bankaudit import progress
from bankaudit.cli.terminal import plain, progress_bar
from bankaudit.errors import BankauditError
from bankaudit.version import __version__

COMMANDS = ("demo", "ingest", "calibrate", "score", "audit", "simulate", "bank", "report")


class Commands(click.Group):
    """Each command is the `command` of the module of its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"bankaudit.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with progress.shown_by(progress_bar):
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader, such as `head`, has gone
        except (BankauditError, OSError) as error:
            raise click.ClickException(plain(str(error))) from error
        except MemoryError as error:
            raise click.ClickException("The machine ran out of memory.") from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="bankaudit")
def main() -> None:
    """Calibrate, audit and simulate the item banks of adaptive tests.

    Exit status: 0 done; 1 bad input or failure; 2 wrong usage; 3 done, but not converged
    or a requested gate failed.
    """


def run() -> None:
    """`main` as a process of its own."""
    # Imports make many long-lived objects, and searching them for garbage would take a fifth of a
    # short command's time.
    gc.set_threshold(1_000_000, 10, 10)
    # BLAS is held to one thread anyway, and its idle ones spin while the imports need the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # registered before any library's handler, so it runs last
    try:
        main()
    except SystemExit as done:
        statuses += [done.code] if isinstance(done.code, int) else []
        raise


def _leave(statuses: list[int]) -> None:
    """All is written by now, and unloading the libraries one object at a time is slow."""
    for status in statuses:
        for stream in filter(None, [sys.stdout, sys.stderr]):
            stream.flush()
        os._exit(status)
