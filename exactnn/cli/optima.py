"""Commands on what any approximation can achieve: `bound` and `best`."""

from typing import Any

import click

import exactnn
from exactnn.cli import options
from exactnn.cli.evidence import evidence_option, expect_certificate, show_with_evidence
from exactnn.cli.options import Models, Place
from exactnn.cli.running import Run, Status
from exactnn.formats.outputs import NETWORK

_norm = click.option("--norm", metavar="sup|l1", default="sup", show_default=True)


@click.command()
@options.target
@options.against
@options.placed
@click.option("--error", "tolerance", required=True, metavar="E", help="The error to come within.")
@_norm
@click.option("--continuous", is_flag=True, help="Count for functions without jumps, which may need more.")
@click.option("--width", type=int, metavar="W", help="With --depth: prove that no such network reaches E.")
@click.option("--depth", type=int, metavar="L", help="Affine maps of such a network.")
@click.option(
    "--neurons", type=int, metavar="N", help="In all, in place of --width; of any depth by default."
)
@evidence_option
@options.output
@options.reading
@options.analysis
def bound(
    target: str | None,
    against: str | None,
    place: Place,
    tolerance: str,
    evidence: str | None,
    models: Models,
    run: Run,
    **question: Any,
) -> Status:
    """Certify how many pieces any approximation needs.

    \b
    Example:
      exactnn bound --target "x^2" --domain 0:1 --error 1e-6 --width 10 --depth 3
    """
    expect_certificate(evidence)
    subject, domain = subject_of(target, against, place, models)
    result = exactnn.bound(subject, domain, tolerance, **question, **run.options)
    return show_with_evidence(result, evidence, run)


@click.command()
@options.target
@options.against
@options.placed
@click.option("--pieces", type=int, metavar="K", help="Find the least error with so many pieces.")
@click.option("--error", metavar="E", help="Find the fewest pieces within this error.")
@_norm
@click.option("--relative", is_flag=True, help="Divide the error by the target's size.")
@click.option("--jumps", is_flag=True, help="Allow discontinuous functions.")
@click.option("--digits", type=int, default=10, show_default=True, help="Of the least error.")
@click.option("-o", "--out", "file", metavar="FILE", help="Save the network as .json or .onnx.")
@click.option("--round", "may_round", is_flag=True, help="Round weights that ONNX cannot hold.")
@evidence_option
@options.output
@options.reading
@options.analysis
def best(
    target: str | None,
    against: str | None,
    place: Place,
    file: str | None,
    may_round: bool,
    evidence: str | None,
    models: Models,
    run: Run,
    **question: Any,
) -> Status:
    """Find the best piecewise-linear approximation, and prove that it is.

    \b
    Example:
      exactnn best --target "log(x)" --domain 1:32 --error 0.01 -o log.json
    """
    expect_certificate(evidence)
    if file is not None:
        options.spare(file, NETWORK)
    result = exactnn.best(*subject_of(target, against, place, models), **question, **run.options)
    if file is not None:
        exactnn.save(result.network, file, round=may_round)
    with options.beside(file):
        return show_with_evidence(result, evidence, run)


def subject_of(target: str | None, against: str | None, place: Place, models: Models) -> tuple[Any, Any]:
    """The target or network that the options name, with its domain."""
    subject = models.reference(target, against)
    if not isinstance(subject, str):
        return subject, place.on(subject)
    from exactnn.analysis.lower_bounds.questions import inputs_of

    return subject, place.on(inputs_of(subject, place.shape())) if place.where else place.shape()


COMMANDS = (bound, best)
