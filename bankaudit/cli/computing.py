"""The options that say where the work runs."""

import click

threads = click.option(
    "--threads",
    type=click.IntRange(1),
    metavar="N",
    help="Threads to use.  [default: one per core]",
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address."
)
