"""A long list of rationals, kept as arrays, since a million Fractions take seconds to make and to spell."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction

import numpy as np

from exactnn.numbers.floats import Array
from exactnn.numbers.integers import Integers
from exactnn.numbers.rational import nearest_float
from exactnn.numbers.text import exact_text, show

_SHORT = 10**11  # a quotient of smaller integers is never shown rounded
_CSV_ROW = "%r,%s,%s\n"


class FractionList:
    def __init__(self, runs: Iterable[tuple[Integers, Integers]]) -> None:
        """From numerators and positive denominators."""
        self._runs = [_packed(tops, bottoms) for tops, bottoms in runs if len(tops)]

    @classmethod
    def of(cls, values: Iterable[Fraction]) -> FractionList:
        pairs = np.array([value.as_integer_ratio() for value in values], object).reshape(-1, 2)
        return cls([(pairs[:, 0], pairs[:, 1])])

    def __len__(self) -> int:
        return sum(len(tops) for tops, _ in self._runs)

    def __iter__(self) -> Iterator[Fraction]:
        for tops, bottoms in self._runs:
            yield from map(Fraction, tops.tolist(), bottoms.tolist())

    def exact_texts(self) -> Iterator[list[str]]:
        """Run by run, as `exact_text` spells each."""
        for tops, bottoms in self._runs:
            if tops.dtype == object:
                yield list(map(exact_text, map(Fraction, tops, bottoms)))
            else:
                yield [f"{p}/{q}" if q > 1 else str(p) for p, q in zip(tops.tolist(), bottoms.tolist())]

    def csv_rows(self) -> Iterator[str]:
        """Run by run: the nearest double, the numerator and the denominator."""
        for tops, bottoms in self._runs:
            if tops.dtype == object:
                values = map(Fraction, tops, bottoms)
                rows: Iterable[tuple[object, ...]]
                rows = ((nearest_float(x), *map(exact_text, x.as_integer_ratio())) for x in values)
            else:
                rows = zip((tops / bottoms).tolist(), tops.tolist(), bottoms.tolist())
            yield "".join(map(_CSV_ROW.__mod__, rows))

    def shown(self, exact: bool) -> Iterator[list[str]]:
        """Run by run, as `show` spells each."""
        for (tops, bottoms), texts in zip(self._runs, self.exact_texts()):
            if tops.dtype == object:
                others = np.arange(len(tops))
            else:
                distinct, copy_of = np.unique(bottoms, return_inverse=True)
                others = np.flatnonzero(np.array([*map(_may_be_short_decimal, distinct.tolist())])[copy_of])
            for index in others.tolist():
                texts[index] = show(Fraction(int(tops[index]), int(bottoms[index])), exact)
            yield texts


def _packed(tops: Integers, bottoms: Integers) -> tuple[Array, Array]:
    """In lowest terms as machine integers, if they are short."""
    with suppress(OverflowError):
        p, q = tops.astype(np.int64), bottoms.astype(np.int64)
        common = np.gcd(p, q)
        p, q = p // common, q // common
        if p.min() > -_SHORT and max(p.max(), q.max()) < _SHORT:
            return p, q
    return tops, bottoms


def _may_be_short_decimal(bottom: int) -> bool:
    """With 10^k = m · bottom, the digits of top/bottom are those of top · m."""
    if 10**40 % bottom:
        return False
    factor = next(10**k // bottom for k in range(41) if not 10**k % bottom)
    return len(str(factor)) < len(str(bottom)) + 2
