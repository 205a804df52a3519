"""The command line that the VNN-LIB 2 standard asks of a solver: `verify QUERY --network NAME=FILE`, and `supports`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import click

import exactnn
from exactnn.cli import options
from exactnn.cli.options import Models
from exactnn.cli.running import Late, Run, Status, status_of
from exactnn.errors import InputError, OutOfTime, UnsupportedError
from exactnn.runtime.pool import hand_in
from exactnn.runtime.supervision import move_deadline

if TYPE_CHECKING:
    from pathlib import Path

    from exactnn.formats.properties.vnnlib import Specification
    from exactnn.verification.verify import Verification


@dataclass
class Query:
    """The options that make `verify` answer as the standard says."""

    network: tuple[str, ...]
    over_reals: bool
    serialise_assignments: str | None

    @property
    def is_given(self) -> bool:
        return bool(self.network or self.over_reals or self.serialise_assignments)

    def answer(self, path: str, models: Models, run: Run) -> Status:
        """`sat` and the assignment, `unsat`, `unknown` or `timed-out`, and nothing else on standard output."""
        from exactnn.formats.outputs import output_folder

        hand_in(late := Late(False, run.started, "timed-out"))
        folder = output_folder(self.serialise_assignments) if self.serialise_assignments else None
        try:
            result = self._decided(path, models, run)
        except OutOfTime as error:
            return late.show(error)
        if status_of(result) == Status.UNKNOWN:
            run.say("unknown" if result.obstacle or run.timeout is None else "timed-out")
        elif result.counterexample is None:
            run.say("unsat")
        else:
            move_deadline(math.inf)  # the verdict stands, however long its assignment takes
            try:
                run.say(_witness(result, folder).rstrip())
            except UnsupportedError as error:
                run.say("sat")
                raise UnsupportedError(
                    f"{error} `verify NET… QUERY --evidence FILE.json` keeps it."
                ) from None
        return status_of(result)

    def _decided(self, path: str, models: Models, run: Run) -> Verification:
        from exactnn.formats.properties.vnnlib import files_in_order

        specification = exactnn.read_vnnlib(path)
        if not self.over_reals and (kinds := {v.kind for v in specification.variables} - {"real"}):
            raise UnsupportedError(
                f"The query is about {min(kinds)} arithmetic; declare its tensors real, or give --over-reals."
            )
        named = [pair for text in self.network for pair in _named(text, specification)]
        networks = [*map(models.load, files_in_order(named, specification))]
        return exactnn.verify(networks, specification, **run.options)


def _named(text: str, specification: Specification) -> Sequence[tuple[str | None, str]]:
    """NAME=FILE, or what the competition's list has in its first column."""
    from exactnn.formats.properties.instance_lists import named_files

    name, _, file = text.partition("=")
    if not (file and name.isidentifier() and specification.version > 1):
        return named_files(text)
    if any(declared.name == name and declared.equal_to for declared in specification.networks):
        raise InputError(f"The network {name!r} is declared equal to another; give it no file.")
    return [(name, file)]


def _witness(result: Verification, folder: Path | None) -> str:
    from exactnn.evidence import vnncomp
    from exactnn.network.wiring import wired

    question, point = result.question, result.counterexample.input  # type: ignore[union-attr]
    network, specification = wired(question.networks, question.wiring), question.specification
    if folder is None:
        return vnncomp.witness_file(network, point, specification)
    if not (specification and specification.variables):
        raise InputError(
            "Only a VNN-LIB 2 query has tensors to serialise; leave out --serialise-assignments."
        )
    vnncomp.save_tensors(vnncomp.assignment(network, point, specification), folder)
    return "sat\n"


query_options = options.bundle(
    "query",
    Query,
    click.option(
        "--network",
        multiple=True,
        metavar="NAME=FILE",
        help="A network that the VNN-LIB file declares. The output is then that of the VNN-LIB standard.",
    ),
    click.option("--over-reals", is_flag=True, help="With --network: read float types as real."),
    click.option("--serialise-assignments", metavar="DIR", help="With --network: write tensors, not text."),
)


def _opsets() -> list[str]:
    import onnx

    return ["1", str(onnx.defs.onnx_opset_version())]


def _operators() -> list[str]:
    """Those of which every use that loads can be verified."""
    from exactnn.formats.models.onnx import reader, table  # noqa: F401 (the reader fills the table)

    return sorted(
        name for name, found in table.OPERATORS.items() if found.kind in (table.LINEAR, table.JUMPS)
    )


_CAPABILITIES: dict[str, Callable[[], Sequence[str]]] = {
    "onnx-opset-versions": _opsets,
    "onnx-operators": _operators,
    **{
        name: partial(str.split, words)
        for name, words in {
            "onnx-element-types": "real",
            "vnnlib-versions": "1.0 2.0",
            "hidden-node-theories": "NH",
            "multiple-input-output-theories": "SIO MIO",
            "multiple-network-theories": "SNET MENET MINET MNET",
            "multiple-node-comparison-theories": "SNC MNC",
            "arithmetic-complexity-theories": "BND OUTC LIN",
            "optimised-disjunctive-reasoning": "false",
            "serialise-assignments": "true",
        }.items()
    },
}


@click.command(params=[click.Option([f"--{name}"], is_flag=True) for name in _CAPABILITIES])
def supports(**asked: bool) -> None:
    """Print one capability, as the VNN-LIB standard names it.

    \b
    Example:
      exactnn supports --onnx-operators
    """
    names = [name.replace("_", "-") for name, is_asked in asked.items() if is_asked]
    if len(names) != 1:
        raise click.UsageError("Name one capability.")
    click.echo("\n".join(_CAPABILITIES[names[0]]()))
