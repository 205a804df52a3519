"""Commands that settle claims: `verify`, `check` and `prove`."""

import json
from typing import Any

import click

import exactnn
from exactnn.cli import options
from exactnn.cli.evidence import evidence_option, expect_evidence, is_checked, show_with_evidence
from exactnn.cli.options import Models, Place
from exactnn.cli.running import Run, Status, complain, in_flags
from exactnn.cli.solver import Query, query_options
from exactnn.errors import InputError

_FOR_WORKERS = 2.0  # seconds; a batch stops its own workers on time, and then still has rows to print


def _split(files: tuple[str, ...]) -> tuple[list[str], str | None]:
    """The networks, and the VNN-LIB file if there is one."""
    from exactnn.formats.files import extension

    specifications = [file for file in files if extension(file) == ".vnnlib"]
    if len(specifications) > 1:
        raise InputError("There are several VNN-LIB files; give one, or list them in --instances.")
    return [file for file in files if file not in specifications], next(iter(specifications), None)


@click.command()
@click.argument("files", nargs=-1, metavar="NET… [SPEC.vnnlib]")
@click.option("--claim", metavar="TEXT", help='Comparisons with and, or, not: "y0 < 1 or x0 >= 0".')
@click.option("--robust-at", metavar="P", help="Claim that the class of P wins within --radius of it.")
@click.option("--radius", metavar="E", help="In every input.")
@click.option(
    "--equivalent", metavar="E", help="Claim that two networks differ by at most E, which may be 0."
)
@click.option("--increasing", type=int, metavar="K", help="Claim that no output falls as input K grows.")
@click.option("--decreasing", type=int, metavar="K", help="Claim that none rises.")
@click.option("--convex", is_flag=True, help="Claim that every output is convex, on a convex domain.")
@click.option("--injective", is_flag=True, help="Claim that no two inputs have the same outputs, likewise.")
@click.option(
    "--arithmetic",
    type=click.Choice(["float32", "float16"]),
    help="Claim it of every execution in this type, in any order of summation.",
)
@options.placed_with_parameters
@click.option(
    "--instances", metavar="FILE.csv", help="Verify each line of a VNN-COMP list; --evidence is a folder."
)
@evidence_option
@query_options
@options.reading
@options.analysis
def verify(
    files: tuple[str, ...],
    place: Place,
    arithmetic: str | None,
    instances: str | None,
    evidence: str | None,
    query: Query,
    models: Models,
    run: Run,
    **wording: Any,
) -> Status:
    """Prove a claim, or refute it with an exact counterexample.

    \b
    A VNN-LIB file describes the bad set: unsat is proved, sat is refuted. Example:
      exactnn verify examples/spirals.onnx --claim "y0 - y1 < 100" --domain -1:1
    """
    claims = _claims(**wording)
    if arithmetic and (query.is_given or instances is not None):
        raise InputError(
            "--arithmetic is for one claim at a time; give its network and its claim as arguments."
        )
    if query.is_given:
        others = claims or place.is_given or instances or evidence or is_checked() or run.as_json
        if others or len(files) != 1 or not query.network:
            raise InputError(
                "The standard's form takes one VNN-LIB file and --network, and no other question."
            )
        return query.answer(files[0], models, run)
    if instances is not None:
        if files or claims or place.is_given:
            raise InputError("--instances names its own networks and claims; give nothing else to verify.")
        return _verify_all(instances, evidence, models, run)
    paths, specification = _split(files)
    if not paths or len(claims) + (specification is not None) != 1:
        raise InputError(
            'Give a network and one claim: a .vnnlib file, --claim "y0 < 1", or a ready-made one.'
        )
    certify = (ending := expect_evidence(evidence)) is not None
    if arithmetic and ending not in (None, ".json"):
        raise InputError("Only .json evidence can speak of floats; give such a name.")
    networks = [models.load(path) for path in paths]
    is_shared = len(networks) == 1 or wording["equivalent"] is not None
    inputs = networks[0] if is_shared else sum(network.inputs for network in networks)
    domain = place.on(inputs) if place.is_given else None
    question = claims[0] if specification is None else exactnn.read_vnnlib(specification)
    result = exactnn.verify(networks, question, domain, certify=certify, arithmetic=arithmetic, **run.options)
    return show_with_evidence(result, evidence, run)


def _claims(
    claim: str | None,
    robust_at: str | None,
    radius: str | None,
    equivalent: str | None,
    increasing: int | None,
    decreasing: int | None,
    convex: bool,
    injective: bool,
) -> list[Any]:
    """Those that the options make."""
    if (robust_at is None) != (radius is None):
        raise InputError("Robustness needs both --robust-at and --radius.")
    makers = (
        (claim, str),
        (robust_at, lambda point: exactnn.robust(point, radius)),
        (equivalent, lambda tolerance: exactnn.equivalent(tolerance)),
        (increasing, lambda index: exactnn.monotone(index)),
        (decreasing, lambda index: exactnn.monotone(index, decreasing=True)),
        (convex or None, lambda _: exactnn.convex()),
        (injective or None, lambda _: exactnn.injective()),
    )
    return [make(given) for given, make in makers if given is not None]


def _verify_all(instances: str, evidence: str | None, models: Models, run: Run) -> Status:
    """A line for each instance as it is decided. With --json, the summary goes to standard error."""
    if models.logits or models.input_shape or models.steps is not None:
        raise InputError(
            "--instances reads each network as it is; leave out --logits, --input-shape and --steps."
        )
    run.allow(_FOR_WORKERS)
    batch = exactnn.verify_instances(
        instances, evidence, check=is_checked(), units=models.units, **run.options
    )
    for instance in batch:
        run.progress.clear()
        click.echo(json.dumps(instance.to_json()) if run.as_json else in_flags(instance.text()))
    run.progress.clear()
    click.echo(batch.summary(), err=run.as_json)
    if any(instance.is_fault for instance in batch):
        return Status.FAULT
    return (
        Status.BAD_INPUT if batch.counts["errors"] else Status.DONE if batch.all_decided else Status.UNKNOWN
    )


@click.command()
@click.argument("evidence")
@click.argument("files", nargs=-1, metavar="[NET…] [SPEC.vnnlib]")
@click.option("--expect", type=click.Choice(["proved", "refuted"]), help="Any other verdict is status 1.")
@options.reading
@options.analysis
def check(evidence: str, files: tuple[str, ...], expect: str | None, models: Models, run: Run) -> Status:
    """Replay a certificate or a counterexample, or a folder of them.

    Without exactnn, `python -m checker EVIDENCE` does so beside a copy of the package's folder `checker`.
    That needs only numpy and python-flint.

    \b
    The evidence must be about any networks and VNN-LIB file that are given. It may involve
    a further network only if no VNN-LIB file is given with them. Example:
      exactnn verify examples/spirals.onnx --claim "y0 < 100" --domain -1:1 --evidence proof.json
      exactnn check proof.json examples/spirals.onnx
    """
    paths, specification = _split(files)
    if not paths and (models.units or models.logits or models.input_shape or models.steps):
        raise InputError(
            "--units, --logits, --input-shape and --steps say how to read a network; give it after the evidence."
        )
    subjects: list[exactnn.Network | str] = [*map(models.load, paths), *filter(None, [specification])]
    result = exactnn.check(evidence, *subjects, **run.options)
    run.show(result)
    if result.valid and expect and any(file.verdict != expect for file in result.files or [result]):
        return complain(f"The evidence is valid, but its verdict is not {expect}.", Status.REFUTED)
    return Status.DONE if result.valid else Status.REFUTED


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH…")
@click.option("--evidence", metavar="DIR", help="Write all evidence into this folder.")
@click.option("--latex", is_flag=True, help="Print the ledger as a table for LaTeX.")
@options.analysis
def prove(paths: tuple[str, ...], evidence: str | None, latex: bool, run: Run) -> Status:
    """Run proof scripts, or folders of them, and print their ledger.

    \b
    The scripts are Python programs, so run only those that you trust. Example:
      exactnn prove proofs/sawtooth
    """
    if latex and run.as_json:
        raise InputError("Give only one of --latex and --json.")
    run.allow(_FOR_WORKERS)
    ledger = exactnn.prove(*paths, evidence=evidence, **run.options)
    if latex:
        run.say(ledger.to_latex())
    else:
        run.show(ledger)
    if any(claim.is_unsaved for claim in ledger.claims):
        return Status.BAD_INPUT
    surprises = [claim.verdict for claim in ledger.claims if not claim.as_expected]
    if ledger.as_expected:
        return Status.DONE
    return (
        Status.REFUTED if any(verdict in ("proved", "refuted") for verdict in surprises) else Status.UNKNOWN
    )


COMMANDS = (verify, check, prove)
