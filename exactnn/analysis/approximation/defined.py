"""Proves that a target is defined on a whole domain, or names a place where it is not."""

from collections.abc import Iterator
from typing import Any, NoReturn

import sympy

from exactnn.analysis.approximation.features import Features
from exactnn.analysis.approximation.formulas import Formula
from exactnn.analysis.approximation.sheets import Cell, Sheet
from exactnn.analysis.approximation.summit import Summit, near
from exactnn.engine.cells import strata
from exactnn.engine.planning import plan_of
from exactnn.errors import InputError
from exactnn.exact.balls import precision
from exactnn.exact.critical import Site
from exactnn.exact.enclosure import Requirement, requirements
from exactnn.exact.polytope import Polytope
from exactnn.exact.quantity import DIGITS, Quantity
from exactnn.exact.rational import to_fraction
from exactnn.exact.simplex import Vertex, mean
from exactnn.exact.subdivision import value_near
from exactnn.job import Job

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
                _prove(Sheet(cell, formula, cell.rows[: len(formula.symbols)]), requirement, is_used, job)


def _needs(branch: Any) -> Iterator[tuple[Any, Requirement, bool]]:
    """Innermost first. Cases that no switch decides must each be defined on the whole cell."""
    for node in sympy.postorder_traversal(branch):
        for side in (
            (side for pair in node.args for side in pair) if isinstance(node, sympy.Piecewise) else ()
        ):
            yield from ((*need, False) for need in requirements(side))
    yield from ((*need, True) for need in requirements(branch))


def _prove(sheet: Sheet, requirement: Requirement, is_used: bool, job: Job) -> None:
    argument = sheet.formula.expression
    if _is_plainly(argument, requirement):
        return
    failures = []
    for sign in (-1, 1) if requirement == "nonzero" else (-1,):
        summit = Summit((sign,), 1, job)
        summit.scan(sheet)
        top = summit.finish()
        order = -1 if top.upper < 0 else top.compare(to_fraction(0))
        if order == -1 or (top.upper <= 0 and (requirement == "nonnegative" or top.attained is False)):
            return
        assert summit.place
        failures.append((summit.place[1], order, top.attained and top.exact is not None))
    for site, order, is_exact in failures:
        if order == 0 or len(failures) == 1 or order is None:
            is_there = order is not None and sheet.cell.includes(site)
            _refuse(sheet.cell, site, is_used and order is not None, is_there and (is_exact or order == 1))
    _refuse_root(sheet, failures[0][0].nearby(), failures[1][0].nearby(), is_used)


def _is_plainly(argument: Any, requirement: Requirement) -> bool:
    """By its form alone. This shows signs that no enclosure can, such as that of |sin(x)|."""
    if argument.is_Rational:
        return bool(argument > 0 or (argument == 0 if requirement == "nonnegative" else False))
    if argument.is_Add or argument.is_Mul:
        weak = all(_is_plainly(part, "nonnegative") for part in argument.args)
        strong = (any if argument.is_Add else all)(_is_plainly(part, "positive") for part in argument.args)
        return weak and (strong or requirement == "nonnegative")
    is_square = (
        argument.is_Pow and argument.exp.is_Rational and (argument.exp.q > 1 or argument.exp.p % 2 == 0)
    )
    is_size = is_square or isinstance(argument, sympy.Abs)
    return isinstance(argument, sympy.exp | sympy.cosh) or (is_size and requirement == "nonnegative")


def _refuse_root(sheet: Sheet, below: Vertex, above: Vertex, is_used: bool) -> NoReturn:
    """Between a point where a continuous function is negative and one where it is positive."""
    for _ in range(_BISECTIONS):
        value = value_near(sheet, middle := mean([below, above]))
        if value.contains(0):
            break
        below, above = (middle, above) if value < 0 else (below, middle)
    is_there = value.is_zero() and sheet.cell.includes(Site(middle))
    _refuse(sheet.cell, Site(middle), is_used and sheet.is_continuous, is_there)


def _refuse(cell: Cell, site: Site, proved: bool, is_there: bool = True) -> NoReturn:
    exactly = Quantity.of(to_fraction(0), at=cell.place(site, DIGITS))
    place = exactly.place_text() if proved and is_there else near(cell, site.nearby())
    state = "is undefined" if proved else "may have a pole or an undefined value"
    raise InputError(f"The target {state}{place}; choose a domain that leaves this out.")
