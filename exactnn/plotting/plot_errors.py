"""`plot_errors`: the true error of a family of networks against their size, beside a theorem's bound."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple, SupportsFloat, Unpack

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from exactnn import constructions
from exactnn.analysis.approximation.error import error
from exactnn.analysis.approximation.result import NORMS
from exactnn.analysis.lower_bounds.best import best as best_of
from exactnn.analysis.lower_bounds.questions import read_subject
from exactnn.analysis.regions.pieces import pieces
from exactnn.constructions.parameters import listed
from exactnn.errors import InputError, OutOfTime
from exactnn.expressions.quantity import Quantity
from exactnn.formats.files import PathLike
from exactnn.formats.properties.domains import as_domain
from exactnn.geometry.polytope import Domain
from exactnn.network.graph import Network
from exactnn.network.info import info
from exactnn.numbers.rational import plain_number
from exactnn.numbers.text import exact_text
from exactnn.plotting.canvas import (
    BLUE,
    GREY,
    ORANGE,
    Picture,
    add_legend,
    drawing,
    panels,
    set_label,
    set_title,
)
from exactnn.plotting.target_values import Target, target_name
from exactnn.runtime.job import Job, Options
from exactnn.typing import DomainLike

SIZES = ("neurons", "depth", "width", "connectivity", "pieces")

_DIGITS = 4  # of an error that is only enclosed
_BUDGETS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_MAX_BUDGET = 1024  # the best error is drawn up to so many pieces


class _Errors(NamedTuple):
    size: str  # which one
    norm: str
    domain: Domain
    sizes: list[int]
    errors: list[Quantity]
    bounds: list[SupportsFloat | str]
    optima: dict[int, Quantity]  # by size


class _Theorem(NamedTuple):
    """What a construction promises to approximate, given an accuracy. Without a target it takes any."""

    target: str | None
    domain: str
    norm: str = "sup"
    accuracies: tuple[str, ...] = ("1/4", "1/8", "1/16", "1/32", "1/64")


_THEOREMS = {
    "square": _Theorem("x^2", "0:1", accuracies=tuple(f"4^-{k}" for k in range(2, 10))),
    "product": _Theorem("x0*x1", "-1:1", accuracies=tuple(f"4^-{k}" for k in range(1, 5))),
    "reciprocal": _Theorem("1/x", "1/2:1"),
    "polynomial": _Theorem(None, "-1:1"),
    "rational": _Theorem(None, "0:1"),
    "sobolev": _Theorem(None, "0:1"),
    "sparse-grid": _Theorem(None, "0:1"),
    "staircase": _Theorem(None, "0:1"),
    "step-grid": _Theorem(None, "0:1"),
    "narrow": _Theorem(None, "0:1", "l1"),
    "bump-network": _Theorem(None, "0:1", "l1"),
}


@drawing
def plot_errors(
    construction: str | Callable[..., Network] | None = None,
    target: Target | PathLike | None = None,
    domain: DomainLike | None = None,
    *,
    over: Iterable[object] | None = None,
    bound: Callable[..., SupportsFloat | str] | None = None,
    norm: str | None = None,
    size: str | None = None,
    best: bool = False,
    title: str | None = None,
    ax: Axes | None = None,
    **options: Unpack[Options],
) -> Picture:
    """Draw the true error of a family of networks against their size, beside a bound or the least possible error.

    Parameters
    ----------
    construction : str or function, optional
        A function from a parameter to a network, or the name of one of `exactnn.constructions`. A name brings its
        theorem: the parameter is then the accuracy that it promises. Without any, `best` is drawn alone.
    target, domain, norm : optional
        As for `error`. A theorem has its own.
    over : list, optional
        The parameters, or without a construction the numbers of pieces.
    bound : function, optional
        From a parameter to the error that is promised.
    size : {"neurons", "depth", "width", "connectivity", "pieces"}, optional
        The default is "neurons", or with `best` "pieces".
    best : bool
        For one variable, add the least error with as many pieces, or as many neurons in one hidden layer.
    title, ax : optional
        As for `plot`.

    Returns
    -------
    Picture
        Its `facts` have the sizes, the "errors" and the "bounds".

    Examples
    --------
    >>> [error.exact for error in exactnn.plot_errors("square", over=["1/10", "1/50"]).facts["errors"]]
    [Fraction(1, 16), Fraction(1, 64)]
    """
    size, job = size or ("pieces" if best else "neurons"), Job(**options)
    _check_arguments(size, best, bound)
    if construction is None and best:
        optima = _optima(target, domain, _budgets(target, over), norm := norm or "sup", size, job)
        subject, region = read_subject(target, domain)
        headline = f"the least error against {target_name(subject, 1)}"
        return _picture(_Errors(size, norm, region, [], [], [], optima), "", headline, title, ax, job)
    if not (isinstance(construction, str) or callable(construction)):
        raise InputError("Give the name of a construction, or a function from a parameter to a network.")
    name, theorem = "", None
    if isinstance(construction, str):
        name, (theorem, construction) = f"{construction}: ", _named(construction, target)
        target, domain = theorem.target or target, theorem.domain if domain is None else domain
        over, norm = theorem.accuracies if over is None else over, norm or theorem.norm
    if target is None or not (parameters := listed(() if over is None else over)):
        raise InputError("There is nothing to measure; give a target, and the parameters in `over`.")
    sizes, results = [], []
    for parameter in parameters:
        network = construction(parameter)
        rest = options | Options(timeout=max(0.0, job.remaining), checkpoint=None)
        sizes.append(
            pieces(network, domain, **rest).count if size == "pieces" else getattr(info(network), size)
        )
        results.append(error(network, target, domain, norm=norm or "sup", digits=_DIGITS, **rest))
        job.check_time()
    errors, last = [result.error for result in results], results[-1]
    if theorem and (last.domain, last.norm) == (as_domain(theorem.domain, network), theorem.norm):
        bound = bound or plain_number
    bounds = [bound(parameter) for parameter in parameters] if bound else []
    budgets = sorted({min(count + (size == "neurons"), _MAX_BUDGET) for count in sizes}) if best else []
    optima = _optima(target, domain, budgets, last.norm, size, job)
    headline = f"the error against {target_name(last.target, last.network.inputs)}"
    found = _Errors(size, last.norm, last.domain, sizes, errors, bounds, optima)
    return _picture(found, name, headline, title, ax, job)


def _check_arguments(size: str, best: bool, bound: object) -> None:
    if size not in SIZES:
        raise InputError(f"There is no size {size!r}; choose {', '.join(SIZES)}.")
    if best and size not in ("pieces", "neurons"):
        raise InputError("The best error is known by pieces or by neurons; choose one of those sizes.")
    if not (bound is None or callable(bound)):
        raise InputError("The bound is not a function of the parameter; give one like lambda m: 4.0**-m.")


def _budgets(target: object, over: Iterable[object] | None) -> list[int]:
    budgets = [plain_number(count) for count in listed(_BUDGETS if over is None else over)]
    if target is None or not budgets or any(count.denominator > 1 for count in budgets):
        raise InputError("There is nothing to measure; give a target, and whole numbers of pieces.")
    return sorted(map(int, budgets))


def _picture(
    found: _Errors, name: str, headline: str, title: str | None, ax: Axes | None, job: Job
) -> Picture:
    axes, size = panels(ax, (6.4, 4.2)), found.size
    _draw(axes[0], found)
    set_title(axes[0], title, None, name + headline)
    spelled = [exact_text(b) if isinstance(b, Fraction) else str(b) for b in found.bounds]
    facts: dict[str, Any] = (
        {size: found.sizes, "errors": found.errors, "bounds": spelled} if found.errors else {}
    )
    if found.optima:
        facts |= {f"best_{size}": [*found.optima], "best_errors": [*found.optima.values()]}
    table = [f"  {size} {count:,}: {value.text()}" for count, value in zip(found.sizes, found.errors)]
    table += [f"  best, {size} {count:,}: {value.text()}" for count, value in found.optima.items()]
    facts |= {"norm": found.norm, "seconds": job.seconds}
    return Picture(
        axes, (f"A picture of {headline}, by size.",), facts, (*table, f"Domain: {found.domain.text()}")
    )


def _optima(
    target: object, domain: object, budgets: list[int], norm: str, size: str, job: Job
) -> dict[int, Quantity]:
    """By size: n neurons in one hidden layer make at most n + 1 pieces, and with a skip connection any n + 1."""
    found = {}
    for count in budgets:
        result = best_of(
            target, domain, pieces=count, norm=norm, digits=_DIGITS, timeout=max(0.0, job.remaining)
        )
        if result.out_of_time:
            raise OutOfTime
        assert result.optimum is not None
        found[count - (size == "neurons")] = result.optimum
    return found


def _named(name: str, target: object) -> tuple[_Theorem, Callable[[Any], Network]]:
    if (theorem := _THEOREMS.get(name.replace("_", "-"))) is None:
        raise InputError(f"No error bound is known for {name!r}; choose from {', '.join(_THEOREMS)}.")
    if theorem.target and target is not None:
        raise InputError(f"The construction {name} approximates {theorem.target}; give no target.")
    if not theorem.target and target is None:
        raise InputError(f'The construction {name} needs a target; give one, such as `target=` "x*(1 - x)".')
    build = getattr(constructions, name.replace("-", "_"))
    build = build if theorem.target else partial(build, target)
    return theorem, lambda accuracy: build(accuracy=accuracy)


def _draw(ax: Axes, found: _Errors) -> None:
    size, norm, _, sizes, errors, given, optima = found
    try:
        bounds = [float(plain_number(b) if isinstance(b, str) else b) for b in given]
    except TypeError:
        raise InputError("The bound does not give a number for each parameter; make it return one.") from None
    ax.set_xlabel(size)
    set_label(ax.yaxis, f"{NORMS[norm]} error")
    entries = []
    if bounds:
        [dashes] = ax.plot(sizes, bounds, "s--", color=ORANGE, mfc="white", ms=8)
        entries.append((dashes, "bound"))
    if errors:
        entries.append((_series(ax, sizes, errors, "o-", BLUE), "true error"))
    if optima:
        label = "best possible" if size == "pieces" else "best with one hidden layer"
        entries.append((_series(ax, [*optima], [*optima.values()], "D-", "black"), label))
    highs, sizes = [float(value.upper) for value in (*errors, *optima.values())], [*sizes, *optima]
    if all(0 < value < math.inf for value in (*highs, *bounds)):
        ax.set_yscale("log")
    if min(sizes) > 0 and max(sizes) > 12 * min(sizes):
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_formatter("{x:,.0f}")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.grid(color=GREY, alpha=0.2)
    add_legend(ax, entries, loc="best")


def _series(ax: Axes, sizes: list[int], errors: list[Quantity], style: str, color: str) -> Line2D:
    """An error that is only enclosed is drawn with its enclosure."""
    lows, highs = ([float(getattr(value, end)) for value in errors] for end in ("lower", "upper"))
    [line] = ax.plot(sizes, [value.middle for value in errors], style, color=color, ms=4.5)
    ax.vlines(sizes, lows, highs, color=color)
    return line
