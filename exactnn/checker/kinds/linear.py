"""No point of the domain satisfies a formula of linear rows. docs/internals/format/linear.md specifies it."""

from collections.abc import Iterable, Sequence
from functools import partial
from math import inf

from .. import evidence as base
from ..domain import Part, Row
from ..formulas import Formula, negation_text, read_formula
from ..reading import MAX_SIZE, fields, flag, indices, items, numbers, require, well_formed, within
from ..words import domain_text, variable_names


class Claim(base.Claim):
    def __init__(self, evidence: base.Evidence) -> None:
        super().__init__(evidence)
        _, bad, wiring, logits = fields(evidence.claim, "kind", "bad", wiring=None, logits=False)
        self.networks, self.logits, inputs = evidence.networks, flag(logits), evidence.inputs
        self.wiring = [[*range(inputs)]] if wiring is None else [indices(w, inf) for w in items(wiring)]
        within(last := max((k for wires in self.wiring for k in wires), default=-1), MAX_SIZE, "inputs")
        fits = [*map(len, self.wiring)] == [network.inputs for network in self.networks]
        well_formed(fits and last == inputs - 1, "The domain does not fit the networks")
        if self.logits:
            from ..linear.logits import in_logits

            self.networks = [*map(in_logits, self.networks)]
        outputs = sum(network.outputs for network in self.networks)
        self.bad, self.names = read_formula(bad, evidence, inputs + outputs), variable_names(inputs, outputs)
        if type(evidence.proof) is dict and evidence.proof.get("kind") == "counterexample":
            self.holds, self.noun = False, "counterexample"

    def as_told(self) -> tuple[list[Part], Formula]:
        """The domain and the bad set. On the whole space, as in VNN-LIB, rows on inputs alone are the domain."""
        inputs, domain, bad = self.evidence.inputs, self.evidence.domain, self.bad
        rest = [part for part in bad[1:] if not (isinstance(part, Row) and part.is_within(inputs))]
        if domain != [Part(inputs, ())] or bad[0] != "and" or not rest:
            return domain, bad
        shared = tuple(part for part in bad[1:] if isinstance(part, Row) and part.is_within(inputs))
        return [Part(inputs, shared)], rest[0] if len(rest) == 1 else ("and", *rest)

    def words(self, names: Sequence[str], exact: bool) -> str:
        domain, bad = self.as_told()
        formula = negation_text(bad, self.names, exact)
        formula = formula if exact or len(formula) < 500 else f"{formula[:400]} …"
        is_plain = self.wiring == [[*range(self.evidence.inputs)]]
        subjects = " and ".join(name + ("" if is_plain else _runs(w)) for name, w in zip(names, self.wiring))
        values = "logits" if self.logits else "outputs"
        return f"{formula}, for the {values} of {subjects}, on {domain_text(domain, exact)}"

    def obligations(self) -> Iterable[base.Obligation]:
        evidence = self.evidence
        if self.holds:
            from ..cases import case_obligations
            from ..rewriting import rewritten

            require(any(part.contains(evidence.inside or ()) for part in self.as_told()[0]), base.EMPTY)
            if evidence.proof == {"kind": "regions"}:
                from ..counting.listing import check_regions, side_by_side

                network = side_by_side(self.networks, self.wiring, evidence.inputs)
                return [partial(check_regions, evidence, network, self.bad)]
            return case_obligations(
                evidence,
                partial(rewritten, self.networks, self.wiring, curves=True),
                self.bad,
                evidence.proof,
            )
        from ..counterexamples import check_counterexample
        from ..points import wired_outputs

        point = numbers(fields(evidence.proof, "kind", "input")[1])
        require(len(point) == evidence.inputs, f"The witness has {len(point)} inputs, not {evidence.inputs}.")
        outputs = partial(wired_outputs, self.networks, self.wiring)
        return [partial(check_counterexample, point, evidence.domain, self.bad, outputs, self.names)]


def _runs(wires: list[int]) -> str:
    """(x0, x2 … x5): the inputs that a network reads."""
    starts = [k for k, wire in enumerate(wires) if k == 0 or wire != wires[k - 1] + 1]
    runs = [(wires[start], wires[stop - 1]) for start, stop in zip(starts, [*starts[1:], len(wires)])]
    return f"({', '.join(f'x{a}' if a == b else f'x{a} … x{b}' for a, b in runs)})"
