"""All that the commands print. A terminal gets no control codes, and a pipe gets names as they are."""

import sys

import click

from bayesrank.results import printable, printable_lines


def show(text: str, end: str = "\n", for_excel: bool = False) -> None:
    """To standard output. Excel takes a file for UTF-8 only if it begins with a byte order mark."""
    if sys.stdout is not None and sys.stdout.isatty():
        text = printable_lines(text)
    elif for_excel and not text.isascii():
        text = f"\ufeff{text}"
    # As bytes, or click would strip escape codes and Windows would choose the encoding.
    click.echo((text + end).encode(errors="backslashreplace"), nl=False)


def remark(*sentences: str) -> None:
    """To standard error, which is for people wherever it goes."""
    for sentence in sentences:
        click.echo(printable(sentence), err=True)
