"""The command line: a thin file for each command, which parses, calls and prints."""

import atexit
import gc
import importlib
import warnings
from typing import Any

import click

from bayesrank import __version__
from bayesrank.cli.printing import remark
from bayesrank.errors import BayesrankError
from bayesrank.results import printable_lines

# Each has a module of that name with a ``command``. Heavy imports wait inside it, so --help answers at once.
COMMANDS = ("fit", "posterior", "experiment", "simulate", "paper", "check-risk")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f"bayesrank.cli.{cmd_name.replace('-', '_')}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: remark(*f"Warning: {message}".split("\n"))
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (BayesrankError, OSError) as error:
            raise click.ClickException(printable_lines(str(error))) from error
        except MemoryError as error:
            raise click.ClickException("Out of memory. Use fewer items, runs or draws.") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="bayesrank")
def main() -> None:
    """Rank items from noisy pairwise comparisons."""
    # Python's last search for garbage among the libraries' objects would take a fifth of a small run.
    atexit.register(gc.freeze)
