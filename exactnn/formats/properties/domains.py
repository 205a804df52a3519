"""Domains and points, from the ways in which people write them."""

from __future__ import annotations

import io
import math
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate
from typing import Any

import numpy as np
from flint import fmpq_mat

from exactnn.errors import InputError
from exactnn.formats.files import PathLike, extension, naming, read_bytes
from exactnn.formats.limits import check_shape, check_weights
from exactnn.formats.models.nnet import require_units
from exactnn.formats.properties.affine_forms import TRUE, connected
from exactnn.geometry.inequalities import And, Formula, Inequality, Or, alternatives, variable_names
from exactnn.geometry.polytope import Bounds, Domain, Point, Polytope
from exactnn.geometry.unions import convex_parts
from exactnn.network.graph import Network
from exactnn.network.points import flattened
from exactnn.numbers.floats import Array
from exactnn.numbers.matrix import Matrix, Rationals, as_fmpq, rationals
from exactnn.numbers.rational import is_infinite, plain_number, to_fraction
from exactnn.numbers.text import show
from exactnn.typing import DomainLike, PointLike

_INFINITY = ("inf", "infinity", "oo", "∞")
_DASHED = re.compile(r"(.*?[\d.)])\s*[-−–‐‑](.+)")


@dataclass(frozen=True, repr=False)
class SymbolicDomain(Domain):
    """As it was given, since it may speak of parameters or of real constants. It has no `parts`."""

    spec: Any = None
    where: tuple[str, ...] = ()
    assume: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class DescribedDomain(Domain):
    """A result's domain that is no polytope with rational sides."""

    words: str = ""

    def text(self, exact: bool = False) -> str:
        return self.words


def as_domain(spec: Any, inputs: int | Network) -> Domain:
    """The domain that an analysis was given. docs/reference/syntax.md lists the forms.

    Pass the network itself for `inputs`, so that a VNN-LIB file is never applied in unstated .nnet units.
    """
    count = inputs.inputs if isinstance(inputs, Network) else inputs
    if spec is None:
        return Domain((Polytope(count),))
    if isinstance(spec, SymbolicDomain):
        if spec.assume:
            raise InputError("This analysis has no parameters; leave out `assume=`.")
        return domain(spec.spec, inputs=inputs, where=spec.where or None)
    if isinstance(spec, str | os.PathLike) and extension(spec) == ".vnnlib":
        spec = _input_constraints(spec, inputs)
    if not isinstance(spec, Domain | Polytope):
        return Domain((_box(box_ends(spec, count)),))
    parts = spec.parts if isinstance(spec, Domain) else (spec,)
    for part in parts:
        if part.inputs != count:
            raise InputError(f"The domain has {part.inputs} inputs and the network {count}; make them agree.")
    return _union(parts)


def domain(
    spec: DomainLike | None = None, *, inputs: int | Network, where: str | Iterable[str] | None = None
) -> Domain:
    """A domain that is cut by linear conditions.

    Parameters
    ----------
    spec : DomainLike, optional
        What is cut, in any form that an analysis takes. By default the whole space.
    inputs : int | Network
        How many there are, or the network that has them.
    where : str | Iterable[str], optional
        A condition such as "x0 + x1 <= 1", or several that must all hold.

    Examples
    --------
    >>> exactnn.domain((0, 1), inputs=2, where="x0 + x1 < 1")
    0 <= x0 <= 1 and 0 <= x1 <= 1 and x0 + x1 < 1
    """
    whole = as_domain(spec, inputs)
    if where is None:
        return whole
    from exactnn.formats.properties.typed_claims import parse_claim

    texts = where if isinstance(where, Iterable) and not isinstance(where, str) else [where]
    cuts = convex_parts(connected(And, (parse_claim(text, whole.parts[0].inputs, 0) for text in texts)))
    check_weights(sum(len(part.constraints) + 1 for part in whole.parts) * len(cuts))
    result = _union([part.cut(cut) for part in whole.parts for cut in cuts])
    if _is_point(result) and not _is_point(whole) and not any(map(_has_equality, cuts)):
        raise InputError(
            "The conditions leave a single point of the domain; correct them, "
            "or write that point with equal ends, like 1:1."
        )
    return result


def segment(p: PointLike, q: PointLike) -> Domain:
    """The domain of the points p + t(q − p), for t from 0 to 1.

    Parameters
    ----------
    p, q : PointLike
        Its ends, in any form that `read_point` takes.

    Examples
    --------
    >>> exactnn.segment([0, 0], "1, 1/3")
    the segment with corners (0, 0), (1, 1/3)
    """
    return _simplex([p, q], "The two ends of the segment coincide; give different points.")


def triangle(p: PointLike, q: PointLike, r: PointLike) -> Domain:
    """The domain of the points p + s(q − p) + t(r − p), for s, t ≥ 0 with s + t ≤ 1.

    Parameters
    ----------
    p, q, r : PointLike
        Its corners, in any form that `read_point` takes.

    Examples
    --------
    >>> exactnn.triangle([1, 0, 0], [0, 1, 0], [0, 0, 1])
    the triangle with corners (1, 0, 0), (0, 1, 0), (0, 0, 1)
    """
    return _simplex([p, q, r], "The three corners lie on one line; give corners that span a plane.")


def read_point(source: PointLike) -> Point:
    """A point as one Fraction for each coordinate.

    Parameters
    ----------
    source : PointLike
        A number, a sequence, an array, text such as "1/3, 0.5", or a .npy file. A Python float such as 0.1 is
        the short number that it spells, and the floats of an array are their binary values.

    Examples
    --------
    >>> exactnn.read_point(["1/3", 0.1])
    (Fraction(1, 3), Fraction(1, 10))
    """
    return tuple(map(to_fraction, _coordinates(source).tolist()))


def read_batch(source: Any, inputs: int) -> Sequence[Any] | None:
    """The points of a text such as "1,2; 3,4", or of an array or .npy file with one in each row; else None."""
    if isinstance(source, str | os.PathLike):
        if extension(source) != ".npy":
            text = str(source).strip()
            return [*map(read_point, text.removesuffix(";").split(";"))] if ";" in text else None
        source = read_array(source)
    if _is_array(source):
        is_batch = source.ndim > 1 and len(source) > 1 and math.prod(source.shape[1:]) == inputs
        return [*map(_coordinates, flattened(source).reshape(-1, inputs))] if is_batch else None
    if not isinstance(source, list | tuple) or len(source) < 2:
        return None
    is_nested = all(_is_array(row) or isinstance(row, list | tuple) for row in source)
    is_batch = is_nested and flattened(source[0]).size == inputs
    return [*map(read_point, source)] if is_batch else None


def box_ends(spec: Any, inputs: int) -> list[Sequence[Any]]:
    """For each input, its two ends or its one value, as they were written."""
    return _typed_ends(spec, inputs) if isinstance(spec, str) else _ends(spec, inputs)


def _is_point(region: Domain) -> bool:
    point: Any = _pinned(region.parts[0])
    is_whole = len(point) == region.parts[0].dimension
    return is_whole and all(_pinned(part) == point and part.contains(point) for part in region.parts)


def _pinned(part: Polytope) -> dict[int, Fraction | None]:
    """The parameters with equal bounds, and those of a constraint that only one corner of their box meets."""
    pinned: dict[int, Fraction | None] = dict(part.fixed)
    for row in part.constraints:
        corner: Any = {index: part.bounds[index][factor > 0] for index, factor in row.terms}
        if None not in corner.values() and row.slack(corner) == 0:
            pinned |= corner
    return pinned


def _has_equality(rows: Sequence[Inequality]) -> bool:
    return any(set(row.as_equality()) <= set(rows) for row in rows)


def _coordinates(source: Any) -> Rationals:
    if isinstance(source, str | os.PathLike):
        source = read_array(source) if extension(source) == ".npy" else _cells(_unbracketed(str(source)))
    values = flattened(source)
    if not len(values):
        raise InputError("The point has no coordinates; give one for each input.")
    if values.dtype.kind in "fiub" and np.isfinite(values).all():
        return rationals(values)
    return rationals([_number(value) for value in values])


def _unbracketed(text: str) -> str:
    """(1, 2) or [1, 2] without its brackets. Those of (1 + 2)/(3 + 4) are no pair."""
    text = text.strip("\ufeff").strip()
    while text[:1] + text[-1:] in ("()", "[]"):
        if min(accumulate((mark in "([") - (mark in ")]") for mark in text[:-1])) < 1:
            break
        text = text[1:-1].strip()
    return text


def _number(value: object) -> Fraction:
    """As text it may also be a sum or a product, such as 1/3 + 10^-9."""
    try:
        return plain_number(value)
    except InputError:
        # "1 -2" could be two numbers with the comma left out.
        if isinstance(value, str) and not re.search(r"[\d.)]\s+[-+−–‐‑]?[\d.(]", value):
            from exactnn.formats.properties.typed_claims import parse_constant

            with suppress(InputError):
                return parse_constant(value)
        raise


def read_array(path: PathLike) -> Array:
    file, npy = io.BytesIO(read_bytes(path)), np.lib.format
    with naming(repr(str(path))):
        try:
            is_first = npy.read_magic(file) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)
        except Exception:  # NumPy passes on whatever Python's tokenizer makes of a damaged header
            raise InputError("This is not a NumPy array; write it with numpy.save.") from None
        check_shape(shape)
        if dtype.kind not in "fiub" or len(file.read()) < math.prod(shape) * dtype.itemsize:
            raise InputError("This is not a whole array of numbers (pickles are not opened); save it as one.")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _simplex(points: Sequence[Any], if_flat: str) -> Domain:
    corners = [_coordinates(point) for point in points]
    if len({corner.shape for corner in corners}) > 1:
        raise InputError("The points have different numbers of coordinates; give one for each input.")
    table = np.column_stack([*map(as_fmpq, corners)] if any(c.dtype == object for c in corners) else corners)
    moving = table[(table != table[:, :1]).any(axis=1)]
    # A few coordinates usually show the full rank, and spare an image's thousands.
    if all(_affine_rank(rows) < len(corners) - 1 for rows in (moving[:8], moving)):
        raise InputError(if_flat)
    return Domain((Polytope.simplex(Matrix.of(table)),))


def _affine_rank(table: Rationals) -> int:
    """Of the points that are its columns."""
    exact = as_fmpq(table)
    return fmpq_mat(len(table), table.shape[1], (exact - exact[:, :1]).ravel().tolist()).rank()


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") and getattr(value, "ndim", 0) > 0


def _cells(text: str) -> list[str]:
    return text.strip("\ufeff").strip().removesuffix(",").split(",")


def _typed_ends(text: str, inputs: int) -> list[Sequence[Any]]:
    ends = [cell.split(":") for cell in _cells(text)]
    if len(ends) not in (1, inputs) or max(map(len, ends)) > 2 or not text.strip() or set(text) & set("[]"):
        raise InputError(
            f"{text[:60]!r} is no domain for {inputs} input{'s' * (inputs > 1)}; write one range like -1:1, "
            "one for each input like 0:1,1/2,0:inf, or the name of a .vnnlib file."
        )
    return [*ends] * (inputs // len(ends))


def _ends(spec: Any, inputs: int) -> list[Sequence[Any]]:
    """For each input, its two ends or its one value."""
    if _is_array(spec):
        array = flattened(spec).reshape(tuple(spec.shape))
        if array.shape[-1] == 2 and array.size == 2 * inputs:
            if array.ndim > 2 and len(array) == 2:
                raise InputError(
                    f"An array of shape {array.shape} has its ends along the first axis or the last; "
                    "give (lows, highs), or an array of shape (n, 2)."
                )
            rows = array.reshape(inputs, 2)
            if inputs == 2 and (rows[:, 0] == rows[:, 1]).all() and rows[0, 0] != rows[1, 0]:
                raise InputError(
                    "With a row for each input, this array is a single point; for a box write (lows, highs) "
                    'or [(0, 1), (0, 1)], and for the point, text such as "0:0,1:1".'
                )
            return list(rows)
        spec = list(array.ravel() if array.size == inputs else array)
    if not isinstance(spec, list | tuple):
        raise InputError(f'A {type(spec).__name__} is no domain; give (lo, hi), a list of pairs, or "0:1".')
    if len(spec) == 2 and _is_low_and_high(spec, inputs):
        lows, highs = (np.broadcast_to(flattened(end), inputs) for end in spec)
        return list(zip(lows, highs))
    ends: list[Any] = [entry.split(":") if isinstance(entry, str) else flattened(entry) for entry in spec]
    if len(ends) != inputs or any(len(entry) not in (1, 2) for entry in ends):
        raise InputError(
            f"The domain does not fit {inputs} inputs; give (lo, hi), or a list of {inputs} pairs."
        )
    return ends


def _is_low_and_high(pair: Sequence[Any], inputs: int) -> bool:
    """Whether two things are the ends of the box, and not one entry for each of two inputs."""
    sizes = [len(flattened(part)) for part in pair]
    if any(size not in (1, inputs) for size in sizes) or any(isinstance(p, str) and ":" in p for p in pair):
        return False
    if inputs != 2:
        return True
    has_array = any(map(_is_array, pair))
    if isinstance(pair, tuple) and (sizes == [1, 1] or has_array):
        return True
    # [[0, 0], [1, 1]] would be the single point (0, 1), where a square is surely meant.
    is_point = all(len(set(flattened(part))) == 1 and not isinstance(part, tuple) for part in pair)
    if isinstance(pair, list) and not has_array and not is_point:
        return False
    raise InputError(
        "With two inputs this domain has two readings; write (lo, hi) with numbers or NumPy arrays, "
        'a list with one tuple for each input such as [(0, 1), (2, 2)], or text such as "0:1,2".'
    )


def _box(ends: Sequence[Sequence[Any]]) -> Polytope:
    bounds: list[Bounds] = []
    for index, entry in enumerate(ends):
        low, high = (_end(entry[0], -1), _end(entry[1], 1)) if len(entry) == 2 else _fixed(entry[0])
        if low is not None and high is not None and low > high:
            name = variable_names(len(ends))(index)
            raise InputError(f"The domain is empty: {name} runs from {show(low)} to {show(high)}; swap them.")
        bounds.append((low, high))
    box = Polytope.box(bounds)
    if len(box.fixed) == len(ends) and any(len(entry) == 1 for entry in ends):
        raise InputError(
            "The domain is a single point, since a lone number fixes its input; write an interval like -1:1 "
            "or 0:1, and a point with equal ends, like 1:1."
        )
    return box


def _fixed(value: object) -> Bounds:
    number = None if value is None else _number(value)
    if isinstance(value, str) and (dashed := _DASHED.fullmatch(value.strip())) and _ascend(*dashed.groups()):
        raise InputError(
            f"{value[:40]!r} has two readings; write the interval as {':'.join(dashed.groups())[:40]}, "
            "or the difference as one number."
        )
    return number, number


def _ascend(first: str, second: str) -> bool:
    with suppress(InputError):
        return _number(first) < _number(second)
    return False


def _end(value: object, side: int) -> Fraction | None:
    return _number(value) if is_bound(value, side) else None


def is_bound(value: Any, side: int) -> bool:
    """Whether an end of a box limits it on this side."""
    if isinstance(value, str):
        word = value.strip().lower().replace("−", "-")
        if not word or word.lstrip("+-") in _INFINITY:
            value = (-math.inf if word[0] == "-" else math.inf) if word else None
    if is_infinite(value):
        if value * side < 0:
            raise InputError(
                f"The domain is empty: it {'starts' if side < 0 else 'ends'} at {value}; swap the ends."
            )
        return False
    return value is not None


def _input_constraints(path: PathLike, inputs: int | Network) -> Domain:
    from exactnn.formats.properties.vnnlib import read_vnnlib

    specification = read_vnnlib(path)
    if isinstance(inputs, Network):
        require_units(inputs)
        specification.require_input_shapes(inputs)
    parts = alternatives(_on_inputs(specification.bad, specification.inputs))
    return Domain(tuple(Polytope(specification.inputs, part) for part in parts))


def _on_inputs(formula: Formula, inputs: int) -> Formula:
    """With every comparison that involves an output taken as true."""
    if isinstance(formula, Inequality):
        return TRUE if formula.terms and formula.terms[-1][0] >= inputs else formula
    parts = [_on_inputs(part, inputs) for part in formula.parts]
    if isinstance(formula, And):
        return connected(And, parts)
    return TRUE if TRUE in parts else connected(Or, dict.fromkeys(parts))


def _union(parts: Sequence[Polytope]) -> Domain:
    """Without repeated parts, and without those whose bounds alone show them to be empty."""
    kept = [part for part in parts if not part.is_plainly_empty]
    if not kept:
        raise InputError("The domain is empty: its constraints contradict each other; correct them.")
    if len(kept) > 1:
        kept = list({(frozenset(part.constraints), part.corners): part for part in kept}.values())
    return Domain(tuple(kept))
