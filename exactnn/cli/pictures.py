"""`plot`: a network on a line or a plane, a preimage, a DAG, or the errors of a construction."""

from collections.abc import Callable
from typing import Any

import click

import exactnn
from exactnn.cli import options
from exactnn.cli.optima import subject_of
from exactnn.cli.options import Models, Place
from exactnn.cli.running import Run, Status
from exactnn.errors import InputError
from exactnn.formats.outputs import PICTURE

_NAMES = ("input_names", "output_names", "class_names", "corner_names")
_STYLE = ("claim", "output", "color", "boundary", *_NAMES, "points", "labels", "thumbnails", "angles")
_ON_A_DOMAIN = ("against", *_STYLE)
_OF_A_CONSTRUCTION = ("accuracies", "size", "best", "pieces", "norm")


def _numbers(kind: Callable[[str], float]) -> Callable[[str], tuple[float, ...]]:
    def numbers(text: str) -> tuple[float, ...]:
        try:
            return tuple(map(kind, text.split(",")))
        except ValueError:
            raise click.BadParameter(f"{text!r} is not understood; write it like 28,28.") from None

    return numbers


@click.command()
@click.argument("net", required=False)
@click.option("-o", "--out", "file", required=True, metavar="FILE", help="A .png, .svg, .pdf or .pgf file.")
@options.placed
@click.option("--target", metavar="EXPR", help='Draw the error against a function, such as "x^2".')
@click.option("--against", metavar="NET", help="Draw the difference from another network.")
@click.option("--claim", metavar="TEXT", help='Draw the set where "y0 > y1", in two or three dimensions.')
@options.output
@click.option(
    "--color",
    "--colour",
    type=click.Choice(["value", "slope", "class", "least"], False),
    help="Of a map; a class is the largest output.  [default: class, or the value of one output]",
)
@click.option("--boundary", is_flag=True, help="Add the decision boundary to the map of one output.")
@click.option("--input-names", metavar="A,B,…", help="For the axes and the title: one for each input.")
@click.option("--output-names", metavar="A,B,…", help="One for each output.")
@click.option("--class-names", metavar="A,B,…", help="One for each class.  [default: the model's]")
@click.option("--corner-names", metavar="P,Q,R", help="Of a triangle, or of the ends of a segment.")
@click.option("--points", metavar="FILE", help="Data as CSV or .npy: a row of inputs, then perhaps a label.")
@click.option("--labels", metavar="FILE", help="The labels of those points, in a .npy file of their own.")
@click.option(
    "--thumbnails", type=_numbers(int), metavar="H,W", help="Show the corners as images of this shape."
)
@click.option(
    "--angles", type=_numbers(float), metavar="UP,AROUND", help="From which a solid is seen, in degrees."
)
@click.option("--graph", is_flag=True, help="Draw the network's DAG.")
@click.option(
    "--construction", metavar="NAME", help="In place of NET: its error against size, and its bound."
)
@click.option("--accuracies", metavar="A,B,…", help="To build the construction for.")
@click.option(
    "--size",
    type=click.Choice(["neurons", "depth", "width", "connectivity", "pieces"]),
    help="Of the construction.  [default: neurons, or pieces with --best]",
)
@click.option("--best", is_flag=True, help="The least error by size: alone, or beside a construction's.")
@click.option("--pieces", metavar="K,L,…", help="At which to draw the least error alone.")
@click.option("--norm", type=click.Choice(["sup", "l1"], False), help="Of those errors.")
@click.option("--title", metavar="TEXT", help="In place of the usual one.")
@click.option("--dpi", type=click.IntRange(20, 1200), default=200, show_default=True, help="Pixels per inch.")
@options.reading
@options.analysis
def plot(
    net: str | None,
    file: str,
    place: Place,
    title: str | None,
    dpi: int,
    models: Models,
    run: Run,
    **asked: Any,
) -> Status:
    """Draw a network along a line or on a plane, a preimage, its DAG, or a construction's errors.

    \b
    Examples:
      exactnn plot examples/spirals.onnx --domain -1:1 -o spirals.png
      exactnn plot examples/spirals.onnx --from -1,0 --to 1,0 -o line.svg
      exactnn plot examples/spirals.onnx --graph -o graph.pdf
      exactnn plot --construction square --best -o errors.png
      exactnn plot --best --target "sqrt(x)" --domain 0:1 -o best.png
    """
    if options.spare(file, PICTURE) == ".pgf":
        from exactnn.plotting.pgf import tex_program

        tex_program()  # before the work
    if (net is None) == (asked["construction"] is None and not (asked["best"] and net is None)):
        raise InputError("Give either a network or --construction NAME, or --best with a target.")
    if net is None:
        name, target, domain = asked["construction"], asked["target"], None
        if name is None:
            _refuse(asked, (*_STYLE, "graph", "accuracies"), None, "--best alone")
            (target, domain), over = subject_of(target, asked["against"], place, models), asked["pieces"]
        else:
            _refuse(asked, (*_ON_A_DOMAIN, "graph", "pieces"), place, "--construction")
            over = asked["accuracies"]
        style = {key: asked[key] for key in ("size", "best", "norm")}
        picture = exactnn.plot_errors(
            name, target, domain, over=over and over.split(","), title=title, **style, **run.options
        )
    elif asked["graph"]:
        _refuse(asked, (*_ON_A_DOMAIN, *_OF_A_CONSTRUCTION, "target"), place, "--graph")
        picture = exactnn.plot_graph(models.load(net), title=title)
    else:
        _refuse(asked, _OF_A_CONSTRUCTION, None, "a network")
        network, target = models.load(net), asked["target"] and models.target(asked["target"])
        if asked["against"] is not None:
            _refuse(asked, ("target",), None, "--against")
            target = models.load(asked["against"])
        style = {name: asked[name] for name in _STYLE}
        picture = exactnn.plot(network, place.on(network), target=target, title=title, **style, **run.options)
    picture.save(file, dpi)
    with options.beside(file):
        return run.show(picture)


def _refuse(asked: dict[str, Any], names: tuple[str, ...], place: Place | None, kind: str) -> None:
    """An option that this kind of picture would ignore is a mistake."""
    stray = [
        f"--{name.replace('_', '-')}"
        for name in names
        if asked[name] is not None and asked[name] is not False
    ]
    if stray or (place and place.is_given):
        raise InputError(f"{stray[0] if stray else 'A domain'} does not go with {kind}; leave it out.")
