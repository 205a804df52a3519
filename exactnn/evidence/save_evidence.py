"""`save_evidence`: a result's evidence, in the form that a file's ending names."""

from __future__ import annotations

from pathlib import Path
from typing import Unpack

import msgspec

from exactnn.checker.evidence import claim_of
from exactnn.errors import InputError, UnsupportedError
from exactnn.evidence import vnncomp
from exactnn.evidence.binding import names_of
from exactnn.evidence.check import confirmed
from exactnn.evidence.records import (
    NO_SCRIPT,
    NO_SMTLIB,
    NO_VNNCOMP,
    Record,
    record_of,
    require_accepted,
    translated,
)
from exactnn.evidence.restated import Restated
from exactnn.evidence.script import script
from exactnn.evidence.smtlib import smtlib
from exactnn.evidence.writers import verification
from exactnn.formats.files import PathLike
from exactnn.formats.outputs import EVIDENCE
from exactnn.geometry.polytope import Polytope
from exactnn.network.digest import digest
from exactnn.network.wiring import wired
from exactnn.runtime.job import Options
from exactnn.runtime.supervision import analysis


@analysis
def save_evidence(
    result: object, path: PathLike | None, *, check: bool = False, **options: Unpack[Options]
) -> None:
    """Write the evidence of a result. Any search that the certificate takes runs under the options.

    Raises UnsupportedError, and writes nothing, if the result has no evidence of the form that is asked for.

    Parameters
    ----------
    result : object
        Of an analysis, or a `Counterexample`.
    path : PathLike
        .json is a certificate or a counterexample for `check`; .py a stand-alone script that replays a
        counterexample; .txt, .result or .counterexample a VNN-COMP result file; and .smt2 the claim as SMT-LIB.
        "-" is .json on standard output. Only evidence of the same form is replaced.
    check : bool, optional
        Let the checker replay it first, and raise Disagreement if it is rejected. The path may then be None.

    Examples
    --------
    >>> exactnn.save_evidence(exactnn.pieces(exactnn.constructions.square(2), (0, 1)), "pieces.json")
    >>> exactnn.check("pieces.json").valid
    True
    """
    if path is None and not check:
        raise InputError("There is nowhere to write the evidence; give a path.")
    if check:
        record = confirmed(result, **options)
        result = result if isinstance(result, Restated) else record
    if path is None:
        return None
    if isinstance(result, Restated) and EVIDENCE.require(path) == ".smt2":
        return EVIDENCE.write(path, result.smtlib())
    ending, record = EVIDENCE.require(path), record_of(result, options)
    if ending == ".json":
        _confirm_point(record)
        EVIDENCE.write(path, msgspec.json.encode(record.evidence(Path(path).resolve().parent)) + b"\n")
    else:
        EVIDENCE.write(path, {".py": _as_script, ".smt2": _as_smtlib}.get(ending, _as_vnncomp)(record))


def _confirm_point(record: Record) -> None:
    """Points are quick to check, so none is written that `check` would reject."""
    if record.point is not None:
        require_accepted(record.evidence())


def _words(record: Record) -> str:
    with translated():
        claim = claim_of(
            record.envelope({"kind": "cases", "cases": []} if record.point is None else record.found)
        )
        return claim.words(names_of(record.networks, [*map(digest, record.networks)]), True)


def _as_script(record: Record) -> str:
    if record.point is None or (replay := record.replay()) is None:
        raise UnsupportedError(NO_SCRIPT)
    _confirm_point(record)
    return script(replay, tuple(record.point), _words(record))


def _as_smtlib(record: Record) -> str:
    if (replay := record.replay()) is None or replay.target is not None or record.is_two_sided:
        raise UnsupportedError(NO_SMTLIB)
    return smtlib(replay, _words(record))


def _as_vnncomp(record: Record) -> str:
    if not isinstance(record, verification.Writer):
        raise UnsupportedError(NO_VNNCOMP)
    specification, verdict = record.question.specification, getattr(record.result, "verdict", "refuted")
    if record.point is not None:
        network = wired(record.networks, record.wiring)
        return vnncomp.witness_file(network, record.point, specification)
    is_whole = record.domain.parts == (Polytope(record.domain.parts[0].inputs),)
    if specification and not is_whole and verdict == "proved":
        raise UnsupportedError(
            "`unsat` would speak of the whole property, not of the given domain; save this as .json."
        )
    return vnncomp.verdict_file(verdict)
