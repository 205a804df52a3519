"""Commands on the cells of a network: `pieces`, `regions`, `preimage` and `range`."""

from collections.abc import Callable
from dataclasses import replace

import click

import exactnn
from exactnn.cli import options
from exactnn.cli.evidence import evidence_option, expect_certificate, show_with_evidence
from exactnn.cli.options import Models, Place
from exactnn.cli.running import Run, Status
from exactnn.errors import InputError, UnsupportedError
from exactnn.formats.outputs import BREAKPOINTS, PREIMAGE, REGIONS, Output


def _array_options(command: Callable[..., Status]) -> Callable[..., Status]:
    walls = click.option("--walls", is_flag=True, help="Add each region's inequalities to the .npz.")
    maps = click.option("--input-maps", is_flag=True, help="Add each region's map in the inputs to the .npz.")
    return walls(maps(command))


def _expect_files(out: str | None, kind: Output, evidence: str | None, arrays: dict[str, bool]) -> None:
    if (out is None or options.spare(out, kind) != ".npz") and any(arrays.values()):
        raise InputError("--walls and --input-maps add arrays; give --out FILE.npz.")
    expect_certificate(evidence)


@click.command()
@options.net
@options.placed_with_parameters
@click.option("--list", "listed", is_flag=True, help="Also print the breakpoints.")
@click.option("--out", metavar="FILE", help="Write the breakpoints as .csv.")
@evidence_option
@options.reading
@options.analysis
def pieces(
    net: str, place: Place, listed: bool, out: str | None, evidence: str | None, models: Models, run: Run
) -> Status:
    """Count the affine pieces along a line.

    \b
    Example:
      exactnn pieces examples/spirals.onnx --from -1,0 --to 1,0 --list
    """
    _expect_files(out, BREAKPOINTS, evidence, {})
    network = models.load(net)
    if out is not None and (network.is_symbolic or place.assume):
        raise UnsupportedError("With parameters the breakpoints are formulas; use --list, with --json.")
    found = exactnn.pieces(network, place.on(network), listed=listed or out is not None, **run.options)
    if out is not None:
        found.save(out)
    with options.beside(out):
        return show_with_evidence(
            found if listed or out is None else replace(found, listed=False), evidence, run
        )


@click.command()
@options.net
@options.placed
@click.option("--linear", is_flag=True, help="Also count them with neighbours of one affine map merged.")
@click.option("--out", metavar="FILE", help="Write the regions: exactly as .json, or as arrays in .npz.")
@_array_options
@evidence_option
@options.reading
@options.analysis
def regions(
    net: str,
    place: Place,
    linear: bool,
    out: str | None,
    evidence: str | None,
    models: Models,
    run: Run,
    **arrays: bool,
) -> Status:
    """Count the activation regions, or list them.

    \b
    Example:
      exactnn regions examples/spirals.onnx --domain -1:1 --linear
    """
    _expect_files(out, REGIONS, evidence, arrays)
    network = models.load(net)
    domain = place.on(network)
    found = exactnn.regions(network, domain, **run.options)
    if linear or run.options.get("checkpoint"):  # neither comes with the walk that lists
        found.summary(linear)
    if out is not None:
        found.save(out, **arrays)
    with options.beside(out):
        return show_with_evidence(found.summary(linear), evidence, run)


@click.command()
@options.net
@options.placed
@click.option(
    "--claim", required=True, metavar="TEXT", help='Linear comparisons with and, or, not: "y0 > y1".'
)
@click.option(
    "--out", metavar="FILE", help="Write its regions as .json or .npz, or its boundary as a .ply mesh."
)
@_array_options
@options.digits
@evidence_option
@options.reading
@options.analysis
def preimage(
    net: str,
    place: Place,
    claim: str,
    out: str | None,
    digits: int,
    evidence: str | None,
    models: Models,
    run: Run,
    **arrays: bool,
) -> Status:
    """Measure the set of inputs where a claim holds.

    \b
    Example:
      exactnn preimage examples/spirals.onnx --claim "y0 > y1" --domain -1:1
    """
    _expect_files(out, PREIMAGE, evidence, arrays)
    network = models.load(net)
    found = exactnn.preimage(network, claim, place.on(network), digits=digits, **run.options)
    if out is not None:
        found.save(out, **arrays, **run.options)
    with options.beside(out):
        return show_with_evidence(found, evidence, run)


@click.command("range")
@options.net
@options.placed_with_parameters
@options.output
@options.digits
@evidence_option
@options.reading
@options.analysis
def output_range(
    net: str, place: Place, output: int | None, digits: int, evidence: str | None, models: Models, run: Run
) -> Status:
    """Find the least and greatest value of each output, and where.

    \b
    Example:
      exactnn range examples/spirals.onnx --domain -1:1 --where "x0 + x1 <= 1"
    """
    expect_certificate(evidence)
    network = models.load(net)
    result = exactnn.output_range(network, place.on(network), output=output, digits=digits, **run.options)
    return show_with_evidence(result, evidence, run)


COMMANDS = (pieces, regions, preimage, output_range)
