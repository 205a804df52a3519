"""Proves that a target is defined on a whole domain, or names a place where it is not."""

from collections.abc import Iterator
from typing import NoReturn

import sympy

from exactnn.analysis.approximation.cell_errors import Cell, CellError
from exactnn.analysis.approximation.features import Features
from exactnn.analysis.approximation.maximisation import Maximisation, near
from exactnn.enclosures.critical_points import Site
from exactnn.enclosures.simplex_maximum import value_near
from exactnn.engine import plan_of, strata
from exactnn.errors import InputError
from exactnn.expressions.evaluator import Requirement, requirements
from exactnn.expressions.formula import Formula
from exactnn.expressions.quantity import DIGITS, Quantity
from exactnn.geometry.polytope import Polytope
from exactnn.geometry.simplex import Vertex, mean
from exactnn.numbers.balls import precision
from exactnn.numbers.rational import to_fraction
from exactnn.runtime.job import Job

_BITS = 192
_BISECTIONS = 64


def require_defined(features: Features, polytope: Polytope, job: Job) -> None:
    if not (features.target.has(sympy.Piecewise) or any(requirements(features.target))):
        return
    plan = plan_of(features.network, polytope, job)
    for region in strata(plan, job) if plan else ():
        cell, branch = Cell(region), features.branch(region.map.bias)
        with precision(_BITS):
            if branch.has(sympy.nan):
                _refuse(cell, Site(cell.free_part(region.inner_point())), proved=branch is sympy.nan)
            for argument, requirement, is_used in _needs(branch):
                # The symbol stands for the 0 that follows the features.
                formula = Formula(argument, (*features.symbols, sympy.Dummy()))
                _prove(CellError(cell, formula, cell.rows[: len(formula.symbols)]), requirement, is_used, job)


def _needs(branch: sympy.Expr) -> Iterator[tuple[sympy.Expr, Requirement, bool]]:
    """Innermost first. Cases that no switch decides must each be defined on the whole cell."""
    for node in sympy.postorder_traversal(branch):
        if isinstance(node, sympy.Piecewise):
            yield from ((*need, False) for pair in node.args for side in pair for need in requirements(side))
    yield from ((*need, True) for need in requirements(branch))


def _prove(cell_error: CellError, requirement: Requirement, is_used: bool, job: Job) -> None:
    argument = cell_error.formula.expression
    if _is_plainly(argument, requirement):
        return
    failures = []
    for sign in (-1, 1) if requirement == "nonzero" else (-1,):
        maximisation = Maximisation((sign,), 1, job)
        maximisation.scan(cell_error)
        top = maximisation.finish()
        order = -1 if top.upper < 0 else top.compare(to_fraction(0))
        if order == -1 or (top.upper <= 0 and (requirement == "nonnegative" or top.attained is False)):
            return
        assert maximisation.place
        failures.append((maximisation.place[1], order, top.attained and top.exact is not None))
    for site, order, is_exact in failures:
        if order == 0 or len(failures) == 1 or order is None:
            is_there = order is not None and cell_error.cell.includes(site)
            is_proved = is_used and order is not None
            _refuse(cell_error.cell, site, is_proved, is_there and (is_exact or order == 1))
    _refuse_root(cell_error, failures[0][0].nearby(), failures[1][0].nearby(), is_used)


def _is_plainly(argument: sympy.Expr, requirement: Requirement) -> bool:
    """By its form alone. This shows signs that no enclosure can, such as that of |sin(x)|."""
    if argument.is_Rational:
        return bool(argument > 0 or (argument == 0 and requirement == "nonnegative"))
    if argument.is_Add or argument.is_Mul:
        weak = all(_is_plainly(part, "nonnegative") for part in argument.args)
        strong = (any if argument.is_Add else all)(_is_plainly(part, "positive") for part in argument.args)
        return weak and (strong or requirement == "nonnegative")
    exponent = argument.exp if argument.is_Pow and argument.exp.is_Rational else sympy.S.One
    is_size = exponent.q > 1 or exponent.p % 2 == 0 or isinstance(argument, sympy.Abs)
    return isinstance(argument, sympy.exp | sympy.cosh) or (is_size and requirement == "nonnegative")


def _refuse_root(cell_error: CellError, below: Vertex, above: Vertex, is_used: bool) -> NoReturn:
    """Between a point where a continuous function is negative and one where it is positive."""
    for _ in range(_BISECTIONS):
        value = value_near(cell_error, middle := mean([below, above]))
        if value.contains(0):
            break
        below, above = (middle, above) if value < 0 else (below, middle)
    is_there = value.is_zero() and cell_error.cell.includes(Site(middle))
    _refuse(cell_error.cell, Site(middle), is_used and cell_error.is_continuous, is_there)


def _refuse(cell: Cell, site: Site, proved: bool, is_there: bool = True) -> NoReturn:
    exactly = Quantity.of(to_fraction(0), at=cell.place(site, DIGITS))
    place = exactly.place_text() if proved and is_there else near(cell, site.nearby())
    state = "is undefined" if proved else "may have a pole or an undefined value"
    raise InputError(f"The target {state}{place}; choose a domain that leaves this out.")
