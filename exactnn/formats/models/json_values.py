"""Numbers and operations as our JSON format stores them."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from functools import reduce
from operator import or_
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec
from msgspec import Meta

from exactnn.errors import InputError, LimitError, UnsupportedError
from exactnn.formats.files import printable
from exactnn.formats.limits import MAX_DEGREE, MAX_VALUES, file_number
from exactnn.network import operations
from exactnn.numbers.algebraic import Algebraic, Finite, Real, real_roots
from exactnn.numbers.text import exact_text
from exactnn.piecewise.piecewise import Piece, Piecewise

Size = Annotated[int, Meta(ge=1, le=MAX_VALUES)]
Place = Annotated[int, Meta(ge=0, le=MAX_VALUES**2)]
Number = Any  # an integer, or text; the decoder leaves a JSON decimal as the text that spells it
_File = TypeVar("_File")


class Strict(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class _Header(msgspec.Struct):
    format: Any = None
    version: Any = None


def decoded_as(kind: type[_File], text: str | bytes, format: str, version: int, noun: str) -> _File:
    """One of our JSON files, up to this version. Format and version come first: they explain other faults."""
    try:
        header = msgspec.json.decode(text, type=_Header)
        if header.format != format:
            raise InputError(f'This JSON has no "format": "{format}"; give {noun} that exactnn saved.')
        if isinstance(header.version, int) and not 1 <= header.version <= version:
            raise UnsupportedError(
                f"Its version is {header.version!r:.20}, and the newest known is {version}; upgrade exactnn."
            )
        return msgspec.json.Decoder(kind, float_hook=str).decode(text)
    except msgspec.DecodeError as error:
        raise InputError(f"{printable(str(error))[:200]}; correct the file or save it again.") from None
    except RecursionError:
        raise LimitError(f"The JSON is nested too deep; give {noun} that exactnn saved.") from None


def fractions(numbers: list[Number]) -> tuple[Fraction, ...]:
    if any(type(number) not in (int, str) for number in numbers):
        raise InputError('A value is not a number; write it like 2, 0.1 or "1/3".')
    return tuple(Fraction(n) if isinstance(n, int) else file_number(n) for n in numbers)


def spelled(values: Iterable[Fraction | int]) -> list[Number]:
    return [int(v) if v.denominator == 1 and abs(v.numerator) < 2**53 else exact_text(v) for v in values]


Coefficients = Annotated[list[Number], Meta(min_length=1, max_length=MAX_DEGREE + 1)]


class _Piece(Strict):
    numerator: Coefficients
    denominator: Coefficients | None = None

    @classmethod
    def of(cls, piece: Piece) -> _Piece:
        if max(len(piece.numerator), len(piece.denominator)) > MAX_DEGREE + 1:
            raise LimitError(f"An activation has a degree past {MAX_DEGREE}; spread it over several layers.")
        denominator = None if piece.denominator == (1,) else spelled(piece.denominator)
        return cls(spelled(piece.numerator), denominator)

    def piece(self) -> Piece:
        return Piece(fractions(self.numerator), fractions(self.denominator or [1]))


class _Root(Strict):
    polynomial: Coefficients
    root: Place


def _stored_real(value: Real | None) -> _Root | Number:
    if isinstance(value, Algebraic):
        return _Root(spelled(value.coefficients), value.index)
    return None if value is None else spelled([Fraction(value)])[0]


def _real(stored: object) -> Finite:
    if not isinstance(stored, dict):
        return fractions([stored])[0]
    try:
        root = msgspec.convert(stored, _Root)
        return real_roots(Piece(fractions(root.polynomial)).top)[root.root]
    except (msgspec.ValidationError, IndexError):
        raise InputError(
            'This is no real root; write one like {"polynomial": [-2, 0, 1], "root": 1}.'
        ) from None


class _Piecewise(Strict, tag="piecewise"):
    breakpoints: list[Any]
    pieces: list[_Piece]
    values: list[Any]

    @classmethod
    def of(cls, function: Piecewise) -> _Piecewise:
        points, values = ([*map(_stored_real, part)] for part in (function.breakpoints, function.values))
        return cls(points, [_Piece.of(piece) for piece in function.pieces], values)

    def function(self) -> Piecewise:
        values = tuple(None if value is None else _real(value) for value in self.values)
        return Piecewise(tuple(map(_real, self.breakpoints)), tuple(p.piece() for p in self.pieces), values)


class _Smooth(Strict, tag="smooth"):
    name: str
    parameters: list[Number] = msgspec.field(default_factory=list)

    def function(self) -> operations.Smooth:
        from exactnn.network.smooth import formula

        function = operations.Smooth(self.name, fractions(self.parameters))
        formula(function, 1)  # refuses an unknown name or too many parameters
        return function


class _Operation(Strict):
    """To store a new operation, add a subclass of this one."""

    stores: ClassVar[type[operations.Operation]]

    @classmethod
    def of(cls, operation: Any) -> _Operation:
        return cls(**{field: getattr(operation, field) for field in cls.__struct_fields__})

    def operation(self) -> operations.Operation:
        return self.stores(**msgspec.structs.asdict(self))


class _Maximum(_Operation, tag="max"):
    stores = operations.Maximum
    sizes: tuple[Size, ...]


class _Product(_Operation, tag="product"):
    stores = operations.Product


class _Softmax(_Operation, tag="softmax"):
    stores = operations.Softmax
    sizes: tuple[Size, ...]
    base: Number = None

    @classmethod
    def of(cls, operation: operations.Softmax) -> _Softmax:
        return cls(operation.sizes, None if operation.base is None else spelled([operation.base])[0])

    def operation(self) -> operations.Softmax:
        return operations.Softmax(self.sizes, None if self.base is None else fractions([self.base])[0])


class _Firing(_Operation, tag="firing"):
    stores = operations.Firing
    sizes: tuple[Size, ...]
    weights: list[Number]
    thresholds: list[Number]

    @classmethod
    def of(cls, operation: operations.Firing) -> _Firing:
        return cls(operation.sizes, spelled(operation.weights), spelled(operation.thresholds))

    def operation(self) -> operations.Firing:
        return operations.Firing(self.sizes, fractions(self.weights), fractions(self.thresholds))


class _Activation(_Operation, tag="activation"):
    stores = operations.Activation
    name: str
    functions: list[_Piecewise | _Smooth]
    units: list[Place] | None = None  # for each unit, which function it has

    @classmethod
    def of(cls, operation: operations.Activation) -> _Activation:
        distinct = {id(function): function for function in operation.functions}
        numbers = {key: number for number, key in enumerate(distinct)}
        functions = [
            _Piecewise.of(f) if isinstance(f, Piecewise) else _Smooth(f.name, spelled(f.parameters))
            for f in distinct.values()
        ]
        units = [numbers[id(function)] for function in operation.functions]
        return cls(operation.name, functions, units if len(distinct) < len(units) else None)

    def operation(self) -> operations.Activation:
        functions = [stored.function() for stored in self.functions]
        units = range(len(functions)) if self.units is None else self.units
        if max(units, default=0) >= len(functions):
            raise InputError("A unit has no function; list one for each number in units.")
        return operations.Activation(printable(self.name), tuple(functions[unit] for unit in units))


STORED = {kind.stores: kind for kind in _Operation.__subclasses__()}
AnyOperation: Any = reduce(or_, STORED.values())
