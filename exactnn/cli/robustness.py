"""Commands on robustness: `radius` and `lipschitz`."""

from typing import Any

import click

import exactnn
from exactnn.cli import options
from exactnn.cli.evidence import evidence_option, expect_certificate, show_with_evidence
from exactnn.cli.options import Models, Place
from exactnn.cli.running import Run, Status
from exactnn.runtime.job import Options

_SEARCH_SHARE = 0.9  # of a time limit; the rest is for writing what the search has recorded


def _leaving_time(run: Run, certify: bool) -> Options:
    """The options of a search, such that even the ends that a time-out leaves can have their certificate."""
    left = run.options["timeout"]
    return run.options | {"timeout": left * _SEARCH_SHARE if left and certify else left}


@click.command()
@options.net
@click.option("--at", required=True, metavar="P", help="The point: a comma list or a .npy file.")
@click.option("--norm", metavar="inf|1|2", default="inf", show_default=True, help="Of the distance.")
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
    certify, network = expect_certificate(evidence), models.load(net)
    domain, own = place.on(network), _leaving_time(run, certify)
    result = exactnn.radius(network, at, domain, norm=norm, label=label, certify=certify, **own)
    return show_with_evidence(result, evidence, run)


@click.command()
@options.net
@options.placed
@click.option("--norm", metavar="inf|1|2", default="inf", show_default=True, help="Of the inputs.")
@click.option(
    "--output-norm",
    metavar="inf|1|2",
    help="Of the outputs; by default that of the inputs. With inf, the largest over single outputs.",
)
@options.output
@evidence_option
@options.reading
@options.analysis
def lipschitz(
    net: str, place: Place, evidence: str | None, models: Models, run: Run, **question: Any
) -> Status:
    """Find the Lipschitz constant, and a place that reaches it.

    \b
    Example:
      exactnn lipschitz examples/spirals.onnx --domain -1:1 --norm 2
    """
    certify, network = expect_certificate(evidence), models.load(net)
    domain, own = place.on(network), _leaving_time(run, certify)
    result = exactnn.lipschitz(network, domain, certify=certify, **question, **own)
    return show_with_evidence(result, evidence, run)


COMMANDS = (radius, lipschitz)
