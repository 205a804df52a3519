"""The names that signatures use for what may be given. Importing them loads none of the types that they name."""

import os
from collections.abc import Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, Protocol, TypeAlias, Union

if TYPE_CHECKING:
    from mpmath import mpf
    from numpy.typing import ArrayLike
    from sympy import Basic, Expr

    from exactnn.expressions.quantity import Quantity
    from exactnn.formats.properties.vnnlib import Specification
    from exactnn.geometry.polytope import Domain, Polytope
    from exactnn.network.graph import Network
    from exactnn.numbers.algebraic import Algebraic
    from exactnn.numbers.matrix import Matrix
    from exactnn.piecewise.piece import Piece
    from exactnn.piecewise.piecewise import Piecewise
    from exactnn.verification.questions import ReadyMade


class TorchModule(Protocol):
    def named_modules(self) -> object: ...


class ScikitEstimator(Protocol):
    def get_params(self) -> object: ...


PathLike: TypeAlias = str | os.PathLike[str]

# Text is what it spells: "1/3", "1e-3", "2^-20".
Number: TypeAlias = Union[int, Fraction, float, str, Decimal, "mpf", "Expr"]
Numbers: TypeAlias = Union[Sequence[Number], "ArrayLike", Number]  # as text, with commas
RealLike: TypeAlias = Union[Number, "Algebraic"]
Table: TypeAlias = Union[Sequence["Table"], "ArrayLike", "Matrix", RealLike]
PointLike: TypeAlias = Union[Sequence["PointLike"], "ArrayLike", Number, PathLike]

Model: TypeAlias = Union["Network", PathLike, TorchModule, ScikitEstimator]
DomainLike: TypeAlias = Union[
    "Domain", "Polytope", Sequence[Numbers | Sequence[Number | None] | None], PointLike
]
Function: TypeAlias = Union["Piecewise", "Piece", Number]  # of one variable
Formula: TypeAlias = Number  # as text or in SymPy, it may have the variables x, or x0, x1, …
Target: TypeAlias = Union[Formula, "Piecewise", Model]
Claim: TypeAlias = Union[str, "ReadyMade", "Specification", PathLike, "Basic"]
Conditions: TypeAlias = Union[str, "Basic", Iterable[Union[str, "Basic"]]]
Values: TypeAlias = Union[RealLike, "Quantity", Iterable["Values"]]  # that a proof script compares
