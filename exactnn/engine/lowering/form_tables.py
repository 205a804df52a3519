"""The rows of a stage on a cell, as linear forms in the coordinates and in the outputs of unstable units.

docs/internals/restrictions.md derives the errors.
"""

from __future__ import annotations

import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from exactnn.engine.lowering.stages import Stage
from exactnn.numbers.doubled import Doubled
from exactnn.numbers.floats import ROUNDOFF, SAFETY, TINY, chunks
from exactnn.numbers.matrix import Floats, Indices
from exactnn.numbers.spectral import lengths
from exactnn.runtime.caching import cached_property

Result = TypeVar("Result")
Pausing = Generator[None, None, Result]  # long work, which yields wherever its caller may look at the clock

_HUGE = 2.0**60  # a symbol with a greater norm would magnify underflow beyond TINY
_BLOCK = 2**16  # terms that go through a doubled product at once, so that its slices stay in the cache


@dataclass(frozen=True, eq=False)
class FormTable:
    """A row's form is Σ terms[k, row] · (the form of symbol k), up to its error in the 1-norm.

    The first symbols are the coordinates. `norms` bound the 1-norms of the symbols' forms on all parts of the cell.
    In doubled precision a term is the sum of its entries in `terms` and `tails`.
    """

    coordinates: int
    terms: Floats
    tails: Floats | None
    norms: Floats
    errors: Floats
    frobenius: float  # bounds the errors of all coefficients of all forms together, in that norm

    @classmethod
    def of_coordinates(cls, size: int, doubled: bool) -> FormTable:
        tails = np.zeros((size, size)) if doubled else None
        return cls(size, np.identity(size), tails, np.ones(size), np.zeros(size), 0.0)

    @cached_property
    def magnitudes(self) -> Floats:
        return np.abs(self.terms)

    @cached_property
    def sizes(self) -> Floats:
        """Per row: at least the sum of the norms of its terms."""
        return self.norms @ self.magnitudes * SAFETY + TINY

    def rounded_errors(self, rows: Indices | slice = slice(None)) -> Floats:
        """The errors without the tails."""
        return (self.errors[rows] + ROUNDOFF * self.sizes[rows]) * SAFETY

    def next(self, stage: Stage, lines: Floats, symbols: Indices, norms: Floats) -> Pausing[FormTable]:
        """Each row passes on a line of `Stage.float_lines`, and those in `symbols` a new symbol of such a norm."""
        used, (slopes, offsets, is_rounded) = stage.weights.shape[1], lines.T.copy()
        outputs, steepness = _scaled(self.terms, slopes, len(symbols)), np.abs(slopes)
        outputs[0] += offsets
        outputs[len(self.terms) + np.arange(len(symbols)), symbols] = 1
        sizes = steepness * self.sizes + np.abs(offsets)
        before = 4 * ROUNDOFF * sizes * is_rounded  # the rounding before the weights, and `after` them
        norms = np.concatenate([self.norms, np.where(norms < _HUGE, norms, np.inf)])
        sizes[symbols] += norms[len(self.norms) :]
        if self.tails is None:
            before += stage.weights.rounding * sizes
            terms, tails, after = _product(stage, outputs[:, :used])
        else:
            tails = _scaled(self.tails, slopes * (1 - is_rounded), len(symbols))
            terms, tails, after = yield from _doubled_product(
                stage, outputs[:, :used], tails[:, :used], norms
            )
        passed = (steepness * self.errors + before) * SAFETY + TINY
        errors, frobenius = (stage.weights.forward_abs(passed[:used]) + after) * SAFETY + TINY, np.inf
        if tails is not None:
            length = np.minimum(steepness.max() * self.frobenius + lengths(before), lengths(passed))
            frobenius = (stage.spectral_norm * length + after[0] * math.sqrt(stage.width)) * SAFETY + TINY
            errors = np.minimum(errors, frobenius * math.sqrt(self.coordinates) * SAFETY)
        return FormTable(self.coordinates, terms, tails, norms, errors, frobenius)


def _scaled(table: Floats, slopes: Floats, added: int) -> Floats:
    """With room for further symbols."""
    scaled = np.empty((len(table) + added, table.shape[1]))
    np.multiply(table, slopes, out=scaled[: len(table)])
    scaled[len(table) :] = 0
    return scaled


def _product(stage: Stage, outputs: Floats) -> tuple[Floats, None, Floats]:
    """With the error that the bias adds."""
    terms = np.ascontiguousarray(stage.weights.forward(outputs))
    terms[0] += stage.float_bias
    return terms, None, ROUNDOFF * (np.abs(stage.float_bias) + np.abs(terms[0]))


def _doubled_product(
    stage: Stage, high: Floats, low: Floats, norms: Floats
) -> Pausing[tuple[Floats, Floats, Floats]]:
    """With the error of the product and the bias, which is the same for all rows."""
    (weights, bias), errors = stage.doubled, np.empty((len(high), 1))
    terms, tails = np.empty((2, len(high), stage.width))
    for block in chunks(len(high), _BLOCK // max(stage.weights.shape)):
        terms[block], tails[block], errors[block] = weights.forward(Doubled.of(high[block], low[block]))
        yield
    terms[0], tails[0], errors[0] = Doubled(terms[0], tails[0], errors[0]).plus(bias)
    return terms, tails, norms @ errors
