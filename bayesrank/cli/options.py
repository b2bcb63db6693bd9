"""Options that several commands share, so that each idea has one name."""

import click

from bayesrank.arguments import MODELS

output_format = click.option(
    "--format", "output_format", type=click.Choice(["table", "json", "csv"]), default="table"
)
model = click.option("--model", type=click.Choice(MODELS, case_sensitive=False), default="btl")
seed = click.option("--seed", type=click.IntRange(0), default=0, help="One seed gives one result.")
workers = click.option("--workers", type=click.IntRange(1), help="Threads to use.  [default: all cores]")
