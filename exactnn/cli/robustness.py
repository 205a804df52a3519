"""The command `radius`."""

import click

import exactnn
from exactnn.cli import options
from exactnn.cli.options import Models, Place
from exactnn.cli.running import Run, Status
from exactnn.cli.verdicts import evidence_option, expect_evidence, show_with_evidence
from exactnn.errors import UnsupportedError


@click.command()
@options.net
@click.option("--at", required=True, metavar="P", help="The point: a comma list or a .npy file.")
@click.option(
    "--norm", type=click.Choice(["inf", "1", "2"]), default="inf", show_default=True, help="Of the distance."
)
@click.option("--label", metavar="CLASS", help="The class that is meant.  [default: the one that wins at P]")
@options.placed
@evidence_option
@options.reading
@options.analysis
def radius(
    net: str,
    at: str,
    norm: str,
    label: str | None,
    place: Place,
    evidence: str | None,
    models: Models,
    run: Run,
) -> Status:
    """Find the least distance to a point of another class, and that point.

    \b
    Example:
      exactnn radius examples/spirals.onnx --at 0.5,0.5 --norm 2
    """
    if expect_evidence(evidence) not in (None, ".json"):
        raise UnsupportedError("The certificate of a value has only one form; save it as .json.")
    network = models.load(net)
    result = exactnn.radius(network, at, place.on(network), norm=norm, label=label, **run.options)
    return show_with_evidence(result, evidence, run)
