"""The evidence of `bound`."""

from collections.abc import Sequence
from pathlib import Path

from exactnn.analysis.lower_bounds.bound import LowerBound
from exactnn.analysis.lower_bounds.masses import Grid
from exactnn.checker.reading import Json
from exactnn.errors import UnsupportedError
from exactnn.evidence.records import Record, neutral, require_accepted, spelled, spelled_number
from exactnn.evidence.targets import stored
from exactnn.geometry.polytope import Point
from exactnn.runtime.job import Options


class Confirmed(Record):
    """The checker computes in its own way, so nothing is written that it has not accepted."""

    def evidence(self, folder: Path | None = None) -> Json:
        data = super().evidence(folder)
        require_accepted(data | {"networks": [{"embedded": neutral(f)} for f in self.networks]})
        return data


def witnesses(origin: Point, direction: Point, points: Sequence[Point], grid: Grid | None) -> Json:
    proof = {"kind": "witnesses", "origin": spelled(origin), "direction": spelled(direction)}
    if grid is None:
        return proof | {"points": [*map(spelled, points)]}
    *ends, price = spelled([grid.low, grid.high, grid.price])
    return proof | {"grid": {"ends": ends, "cells": grid.cells, "reach": grid.reach, "price": price}}


class Writer(Confirmed):
    def __init__(self, result: LowerBound, options: Options) -> None:
        super().__init__(result, options)
        self.result = result
        self.networks = [result.against] if result.against else []
        self.domain = result.domain
        error = spelled_number(result.error)
        self.claim = {"kind": "pieces", "pieces": result.min_pieces, "error": error, "norm": result.norm}
        self.claim |= {"output": int(result.output)} if result.against else {"target": stored(result.target)}
        self.claim |= {"continuous": True} if result.continuous else {}
        if result.verdict == "proved":
            name, count = ("size", result.width) if result.neurons is None else ("neurons", result.neurons)
            self.claim[name] = [int(count or 0), result.depth and int(result.depth)]

    def proof(self) -> Json:
        result = self.result
        if result.verdict == "unknown":
            raise UnsupportedError("The verdict is unknown; for evidence of the pieces alone, give no size.")
        return witnesses(result.line.origin, result.line.direction, result.witnesses, result.grid)
