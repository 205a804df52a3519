"""The least distance from a point to a bad one. See docs/internals/format/radius.md."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial

from flint import fmpq

from .. import evidence as base
from ..cases import case_obligations
from ..counterexamples import check_counterexample
from ..domain import Part, Point, Row
from ..formulas import negation_text
from ..network import Form, Network
from ..points import outputs_at
from ..reading import Json, fields, indices, integer, items, number, numbers, require, well_formed
from ..rewriting import ONE, combined, rewritten
from ..words import domain_text, point_text, shown
from . import linear

Step = tuple[int, int, fmpq, fmpq]  # an input, a sign, a width, and the cost of each unit of that


class Claim(base.Claim):
    """In the 2-norm, the ends and all lengths are squares. An end that is None is infinite."""

    def __init__(self, evidence: base.Evidence) -> None:
        super().__init__(evidence)
        inner = copy(evidence)
        _, centre, self.norm, *ends, inner.claim = fields(
            evidence.claim, "kind", "centre", "norm", "lower", "upper", "within"
        )
        self.centre, self.linear = numbers(centre, evidence.inputs), linear.Claim(inner)
        self.lower, self.upper = (None if end == "oo" else number(end) for end in ends)
        bad, self.power = self.linear.bad, 2 if self.norm == "2" else 1
        is_plain = self.linear.wiring == [[*range(evidence.inputs)]] and not any(
            p.corners for p in evidence.domain
        )
        well_formed(is_plain and self.norm in ("inf", "1", "2"), "The claim does not fit together")
        well_formed(
            bad[0] == "or" and all(isinstance(r, Row) for r in bad[1:]), "The bad set is no list of rows"
        )
        [self.network], self.rows = self.linear.networks, bad[1:]
        well_formed(
            all(r.terms and r.terms[0][0] >= evidence.inputs for r in self.rows), "A row reads an input"
        )
        is_ordered = self.upper is None or (self.lower is not None and self.lower <= self.upper)
        well_formed(is_ordered and (self.lower is None or self.lower >= 0), "The ends are out of order")

    def words(self, names: Sequence[str], exact: bool) -> str:
        lower, upper = ("infinite" if end is None else shown(end, exact) for end in (self.lower, self.upper))
        value = lower if self.lower == self.upper else f"between {lower} and {upper}"
        claim, values = self.linear, "logits" if self.linear.logits else "outputs"
        return (
            f"the {'square of the ' * (self.power == 2)}least distance, in the {self.norm}-norm, from "
            f"{point_text(self.centre, exact)} to a point of {domain_text(self.evidence.domain, exact)} where "
            f"the {values} of {names[0]} break {negation_text(claim.bad, claim.names, exact)}, is {value}"
        )

    def obligations(self) -> Iterator[base.Obligation]:
        evidence = self.evidence
        at, way, cuts, steps, kept, cases = fields(
            evidence.proof, at=None, way=None, cuts=[], steps=None, kept=None, cases=None
        )
        if self.upper is not None:
            yield partial(self._check_place, numbers(at, evidence.inputs), way)
        if self.lower == 0:
            return
        if steps is not None:
            yield from self._in_steps([*map(self._step, items(steps))], kept, cases)
            return
        rows = evidence.rows(cuts, evidence.inputs)
        require(all(map(self._holds_in_ball, rows)), "A cut passes through the ball.")
        bad = ("and", self.linear.bad, *rows)
        yield from case_obligations(
            evidence, partial(rewritten, [self.network], None, curves=True), bad, cases
        )

    def _length(self, vector: Sequence[fmpq], is_largest: bool) -> fmpq:
        powers = [abs(x) ** self.power for x in vector]
        return max(powers, default=fmpq()) if is_largest else sum(powers, fmpq())

    def _check_place(self, at: list[fmpq], way: Json) -> None:
        """A row holds just after a place if it has slack there, or has none and gains some, or may have none."""
        offset = [x - c for x, c in zip(at, self.centre)]
        require(
            self._length(offset, self.norm == "inf") <= self.upper,
            "The place is further than the claim says.",
        )
        if way is None:
            claim, outputs = self.linear, partial(outputs_at, self.network)
            return check_counterexample(at, self.evidence.domain, claim.bad, outputs, claim.names)
        here, ahead = _just_after(self.network, at, numbers(way, len(at)))

        def holds(row: Row) -> bool:
            return row.slack(here) > 0 or (row.slack(here) == 0 and row.holds(ahead))

        require(
            any(all(map(holds, p.rows)) for p in self.evidence.domain), "The place is outside the domain."
        )
        require(any(map(holds, self.rows)), "The place is not bad.")

    def _holds_in_ball(self, cut: Row) -> bool:
        """The ball is open, so the cut may touch it. Its normal has the dual norm."""
        slack, length = cut.slack(self.centre), self._length([a for _, a in cut.terms], self.norm == "1")
        return self.lower is not None and slack > 0 and slack**self.power >= self.lower * length

    def _step(self, data: Json) -> Step:
        index, *rest = items(data, 3)
        move, cost = numbers(rest)
        return integer(index, 0, self.evidence.inputs), 1 if move > 0 else -1, abs(move), cost

    def _in_steps(self, steps: list[Step], kept: Json, cases: Json) -> Iterator[base.Obligation]:
        """The same claim with the steps as inputs. Each point of the ball is a sum of steps within the budget."""
        require(steps and self.lower is not None and self.norm != "inf", "Steps do not suit this claim.")
        self._check_steps(steps)
        lifted, count = copy(self.evidence), len(steps)
        inputs: list[Form] = [{0: c} for c in self.centre]
        box = []
        for n, (index, sign, width, _) in enumerate(steps):
            inputs[index][n + 1] = fmpq(sign)
            box += [Row(((n, fmpq(1)),), fmpq()), Row(((n, fmpq(-1)),), width)]
        lifted.inputs, lifted.domain = count, []
        for part, own in zip(self.evidence.domain, items(kept, len(self.evidence.domain))):
            rows = [part.rows[k] for k in indices(own, len(part.rows))]
            rows = [Row.of(row.form(inputs), row.strict) for row in rows]
            lifted.domain.append(Part(count, (*box, *rows)))
        budget = Row(tuple((n, -step[3]) for n, step in enumerate(steps) if step[3]), self.lower, True)
        shift = count - len(inputs)
        bad = [row._replace(terms=tuple((k + shift, a) for k, a in row.terms)) for row in self.rows]
        network_of = partial(rewritten, [_after(self.network, inputs, count)], None, curves=True)
        yield from case_obligations(lifted, network_of, ("and", ("or", *bad), budget), cases)

    def _check_steps(self, steps: list[Step]) -> None:
        """Taken in order up to a move d, they cost at most d to the power, and they go far enough."""
        reached: dict[tuple[int, int], tuple[fmpq, fmpq]] = {}
        for index, sign, width, cost in steps:
            move, spent = reached.get((index, sign), (fmpq(), fmpq()))
            is_cheap = cost <= 1 if self.power == 1 else spent + cost**2 / 4 <= cost * move
            require(is_cheap, "A step costs more than its distance.")
            reached[index, sign] = move + width, spent + cost * width
        for part in self.evidence.domain:
            for index, ends in enumerate(part.bounds()):
                for sign, end in zip((-1, 1), ends):
                    move, _ = reached.get((index, sign), (fmpq(), None))
                    is_at_end = end is not None and move >= sign * (end - self.centre[index])
                    require(is_at_end or move**self.power >= self.lower, "The steps do not fill the ball.")


def _after(network: Network, inputs: list[Form], count: int) -> Network:
    """The network, where its inputs are these forms in so many new ones."""
    known, shift = [ONE, *inputs], count - network.inputs

    def moved(form: Form) -> Form:
        return combined((a, known[k] if k < len(known) else {k + shift: fmpq(1)}) for k, a in form.items())

    return Network(count, [node._replace(arguments=[*map(moved, node.arguments)]) for node in network.nodes])


def _just_after(network: Network, at: Point, way: Point) -> tuple[list[fmpq], list[fmpq]]:
    """At at + t · way, for small t > 0, the inputs and outputs are affine in t. That map's values at 0 and at 1."""
    layered = rewritten([network])
    here, ahead = [fmpq(1), *at], [fmpq(1), *(x + d for x, d in zip(at, way))]

    def value(form: Form, values: list[fmpq]) -> fmpq:
        return sum((a * values[k] for k, a in form.items()), fmpq())

    for layer in layered.layers:
        for form, is_step in zip(layer.forms, layer.steps):
            is_on = (pair := (value(form, here), value(form, ahead))) > (0, 0)
            for values, z in zip((here, ahead), pair):
                values.append(fmpq(int(is_on)) if is_step else z * int(is_on))
    first, second = ([*v[1 : 1 + len(at)], *(value(y, v) for y in layered.outputs)] for v in (here, ahead))
    return first, second
