"""The command `error`."""

from typing import Any

import click

import exactnn
from exactnn.cli import options
from exactnn.cli.evidence import evidence_option, expect_evidence, show_with_evidence
from exactnn.cli.options import Models, Place
from exactnn.cli.running import Run, Status


@click.command()
@options.net
@options.target
@options.against
@options.placed_with_parameters
@click.option("--norm", metavar="NORM", default="sup", show_default=True, help="sup, w1inf, l1, l2, l3, ...")
@click.option("--at-most", metavar="B", help="Prove or refute that the error is at most B.")
@click.option("--at-least", metavar="B", help="Prove or refute that it is at least B.")
@evidence_option
@options.output
@options.digits
@options.reading
@options.analysis
def error(
    net: str,
    target: str | None,
    against: str | None,
    place: Place,
    evidence: str | None,
    models: Models,
    run: Run,
    **question: Any,
) -> Status:
    """Measure how far a network is from a function or another network.

    \b
    Example:
      exactnn error examples/spirals.onnx --target "x0*x1" --domain -1:1 --output 0
    """
    ending = expect_evidence(evidence)
    network, reference = models.load(net), models.reference(target, against)
    domain = place.on(network)
    if ending and domain.parts:  # one with parameters or real constants has none
        from exactnn.evidence.writers.approximation import foresee_error

        bounds = sum(question[name] is not None for name in ("at_most", "at_least"))
        foresee_error(ending, network, reference, question["norm"].lower(), bounds)
    result = exactnn.error(network, reference, domain, **question, **run.options)
    return show_with_evidence(result, evidence, run)


COMMANDS = (error,)
