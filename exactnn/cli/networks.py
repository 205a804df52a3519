"""Commands on a network as such: `info`, `eval` and `convert`."""

import click

import exactnn
from exactnn.cli import options
from exactnn.cli.options import Models
from exactnn.cli.running import Run, Status
from exactnn.formats.outputs import NETWORK


@click.command()
@options.net
@options.reading
@options.printing
def info(net: str, models: Models, run: Run) -> Status:
    """Print a network's size.

    \b
    NET is an .onnx, .nnet or .json file. Example:
      exactnn info examples/spirals.onnx
    """
    return run.show(exactnn.info(models.load(net)))


@click.command("eval")
@options.net
@click.option(
    "--at",
    "point",
    required=True,
    metavar="P",
    help="A comma list or a .npy file; several points by semicolons, or in rows.",
)
@options.digits
@options.reading
@options.analysis
def evaluate(net: str, point: str, digits: int, models: Models, run: Run) -> Status:
    """Evaluate a network exactly at a point, or at a batch of points.

    \b
    Example:
      exactnn eval examples/spirals.onnx --at 1/3,0.5
    """
    return run.show(exactnn.evaluate(models.load(net), point, digits, **run.options))


@click.command()
@options.net
@click.argument("file")
@click.option("--round", "may_round", is_flag=True, help="Round the weights that no double holds.")
@options.reading
@options.printing
def convert(net: str, file: str, may_round: bool, models: Models, run: Run) -> Status:
    """Write a network as .json, which loses nothing, or as .onnx.

    \b
    Example:
      exactnn convert examples/spirals.onnx spirals.json
    """
    options.spare(file, NETWORK)
    network = models.load(net)
    exactnn.save(network, file, round=may_round)
    with options.beside(file):
        return run.show(exactnn.info(network))


COMMANDS = (info, evaluate, convert)
