"""`plot`."""

import click


@click.command()
def plot() -> None:
    """Draw a network."""
    raise click.UsageError("Pictures are not available yet.")
