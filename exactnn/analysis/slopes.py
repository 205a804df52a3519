"""`lipschitz`: the exact Lipschitz constant of a piecewise-linear network, and a region that reaches it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, Unpack

import numpy as np

from exactnn.analysis.dual_norms import DualNorm, dual_norm
from exactnn.analysis.float_balls import FloatBalls
from exactnn.analysis.jumps import borders, spanning_points
from exactnn.analysis.screening import Screen, contenders
from exactnn.engine.cells import Batch, cells
from exactnn.engine.kernel.state import Array
from exactnn.engine.plan import Plan
from exactnn.engine.planning import plans
from exactnn.engine.region import Region
from exactnn.errors import InputError, OutOfTime
from exactnn.exact.algebraic import square_root
from exactnn.exact.polytope import Point
from exactnn.exact.quantity import Quantity
from exactnn.formats.domains import as_domain
from exactnn.formats.models import load
from exactnn.job import Job, Options
from exactnn.network.graph import Network
from exactnn.results import Result

_EXACT_AT_ONCE = 4_096  # cells times outputs


@dataclass(frozen=True, kw_only=True, repr=False)
class Lipschitz(Result):
    """`output` has this slope on `region`, or jumps on its boundary. On a union it holds within each part."""

    lipschitz: Quantity
    norm: str
    output: int | None
    region: Region | None
    out_of_time: bool

    @property
    def exact(self) -> Any:
        """A Fraction, infinity, a SymPy square root, or None if the time ran out."""
        return self.lipschitz.exact

    def lines(self, exact: bool) -> list[str]:
        scope = " within each part of the domain" * (len(self.domain.parts) > 1)
        lines = [f"The Lipschitz constant{scope} is {self.lipschitz.text(exact)} in the {self.norm}-norm."]
        if self.region:
            place = self.lipschitz.place_text(exact).partition("x = ")[2]
            how = "jumps at" if self.exact == math.inf else "is steepest on the region around"
            lines.append(f"Output {self.output} {how} x = {place}{', so far' * self.out_of_time}.")
        return lines + ["The time ran out; allow more with --timeout."] * self.out_of_time

    def fields(self) -> dict[str, Any]:
        fields = {"lipschitz": self.lipschitz.to_json(), "norm": self.norm, "output": self.output}
        return fields | {"region": self.region and self.region.to_json(), "out_of_time": self.out_of_time}


class _Steepest(NamedTuple):
    power: Fraction | float  # the slope, or its square in the 2-norm
    output: int
    region: Region
    point: Point


def lipschitz(
    network: Network,
    domain: Any = None,
    *,
    norm: Any = "inf",
    output: int | None = None,
    **options: Unpack[Options],
) -> Lipschitz:
    """The least L with |y(a) − y(b)| ≤ L · ‖a − b‖ for all outputs y and all a and b in the domain.

    The norm, inf, 1 or 2, is that of the inputs, also on a flat domain.
    """
    network = load(network)
    job, domain, norm = Job(**options), as_domain(domain, network), str(norm).lower()
    if norm not in ("inf", "1", "2"):
        raise InputError(f"There is no norm {norm!r} for a Lipschitz constant; choose inf, 1 or 2.")
    chosen, found, out_of_time = network.output(output), [], False
    chosen.require_piecewise_linear()
    try:
        for plan in plans(chosen, domain, job):
            for steepest in _candidates(chosen, plan, norm, job):
                found.append(steepest)
    except OutOfTime:
        out_of_time = True
    best = max(found, key=lambda steepest: steepest.power, default=None)
    value = Quantity.of(Fraction(0)) if best is None else _quantity(best, norm)
    out_of_time &= value.exact != math.inf
    return Lipschitz(
        lipschitz=Quantity(None, value.lower, math.inf, value.at) if out_of_time else value,
        norm=norm,
        output=output if best is None or output is not None else best.output,
        region=best and best.region,
        out_of_time=out_of_time,
        domain=domain,
        seconds=job.seconds,
        notes=network.notes,
    )


def _quantity(best: _Steepest, norm: str) -> Quantity:
    at, is_finite = best.region.domain.to_inputs(best.point), best.power != math.inf
    return Quantity.of(
        square_root(best.power) if norm == "2" and is_finite else best.power, at=at, attained=is_finite
    )


def _candidates(network: Network, plan: Plan, norm: str, job: Job) -> Iterator[_Steepest]:
    """Ever steeper regions."""
    for region, border in borders(network, plan, job):
        for point in _inside(border):
            for output, (limit, value) in enumerate(zip(region.map(point), border.map(point))):
                if limit != value:
                    yield _Steepest(math.inf, output, region, point)
                    return
    if not plan.chart.dimension:
        yield from (_Steepest(Fraction(0), 0, region, region.inner_point()) for region in cells(plan, job))
        return
    dual, best = dual_norm(plan.chart, norm, job), Fraction(-1)
    for _, held in contenders(_SlopeScreen(plan, dual), job):
        for batch, chosen, _ in sorted(held, key=lambda entry: -entry.uppers.max()):
            for some in np.array_split(
                chosen, math.ceil(len(chosen) / max(1, _EXACT_AT_ONCE // network.outputs))
            ):
                power, output, cell = _steepest_of(batch, some, dual)
                if power > best:
                    best, region = power, batch.region(cell)
                    yield _Steepest(power, output, region, region.inner_point())
                job.check_time()


def _inside(region: Region) -> Iterator[Point]:
    """Points of the relative interior whose affine hull is the region's."""
    inner, *others = spanning_points(region)
    yield inner
    yield from (tuple((x + y) / 2 for x, y in zip(inner, other)) for other in others)


def _steepest_of(batch: Batch, chosen: Array, dual: DualNorm) -> tuple[Fraction, int, int]:
    numerators, denominator = batch.exact_maps(chosen)
    norms = dual.exactly(numerators[:, :, 1:].reshape(-1, numerators.shape[2] - 1).T)
    output, index = divmod(int(np.argmax(norms)), len(chosen))
    return Fraction(norms.max(), dual.integers.denominator * denominator**dual.power), output, chosen[index]


class _SlopeScreen(Screen):
    def __init__(self, plan: Plan, dual: DualNorm) -> None:
        super().__init__(plan)
        self.dual = dual

    def bounds(self, batch: Batch, reached: float) -> tuple[float, Array]:
        axes = range(1, batch.maps.shape[2])
        slopes = self.dual.on_floats([FloatBalls(batch.maps[:, :, k], batch.map_errors) for k in axes])
        return slopes.best_lower(reached), slopes.upper.max(axis=1)
