import click

command = click.Command("fit")
