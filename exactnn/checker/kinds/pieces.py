"""Coming within an error of a function takes at least so many pieces; more, perhaps, than a size allows."""

from collections.abc import Iterator, Sequence

from flint import fmpz

from .. import evidence
from ..bends import witnesses
from ..bends.profile import alone
from ..domain import Part
from ..points import MAX_BITS
from ..reading import fields, flag, integer, items, number, require, well_formed, within
from ..targets import expressions
from ..targets.axes import axes_of
from ..words import domain_text, shown, variable_names


class Claim(evidence.Claim):
    def __init__(self, given: evidence.Evidence) -> None:
        super().__init__(given)
        _, pieces, error, norm, self.target, self.output, continuous, size, neurons = fields(
            given.claim,
            "kind",
            "pieces",
            "error",
            "norm",
            target=None,
            output=0,
            continuous=False,
            size=None,
            neurons=None,
        )
        well_formed(norm in ("sup", "l1") and None in (size, neurons), "The norm or the size is unknown")
        self.function = alone(given, given.networks, self.target, integer(self.output))
        self.bound = witnesses.Bound(integer(pieces, 1), number(error), norm, flag(continuous))
        self.size, self.units, self.layers = "", 0, 0
        if size is not None:
            width, depth = (integer(each, 1) for each in items(size, 2))
            self.size = f"width {width:,} and depth {depth:,}"
            self.units = width * (depth - 1)
            self.layers = depth - 1
        if neurons is not None:
            self.units, depth = integer(items(neurons, 2)[0], 1), neurons[1]
            self.layers = self.units if depth is None else min(self.units, integer(depth, 1) - 1)
            self.size = f"{self.units:,} neuron{'s' * (self.units > 1)}" + (
                "" if depth is None else f" and depth {depth:,}"
            )

    def words(self, names: Sequence[str], exact: bool) -> str:
        given, bound = self.evidence, self.bound
        subject = (
            f"output {self.output} of {names[0]}" if names else expressions.text(self.target, given.inputs)
        )
        measures = dict.fromkeys(filter(None, map(_measure, given.domain if bound.norm == "l1" else ())))
        measured = f", with length measured in {' or '.join(measures)}" * bool(measures)
        beyond = self.size and f", more than any ReLU network of {self.size}"
        return (
            f"a {'continuous ' * bound.continuous}piecewise-linear function within {shown(bound.error, exact)} "
            f"of {subject} in the {bound.norm} norm, on {domain_text(given.domain, exact)}{measured}, has at "
            f"least {bound.pieces:,} piece{'s' * (bound.pieces > 1)} along some line"
            f"{beyond}"
        )

    def obligations(self) -> Iterator[evidence.Obligation]:
        if self.size:
            # Along a line, n units cut each piece of the earlier layers at most n times. Equal layers cut most.
            width, wider = divmod(self.units, self.layers) if self.layers else (0, 0)
            within(self.layers * (width + 1).bit_length(), MAX_BITS, "bits in a number")
            most = fmpz(width + 2) ** wider * fmpz(width + 1) ** (self.layers - wider)
            require(self.bound.pieces > most, "A network of that size may have enough pieces.")
        yield from witnesses.obligations(self.evidence, self.function, self.bound, self.evidence.proof)


def _measure(part: Part) -> str | None:
    """The first parameter that varies."""
    for index in axes_of(part)[:1]:
        if part.corners is None:
            return variable_names(part.dimension)(index)
        return f"t{index if part.dimension > 1 else ''}, which runs from 0 to 1 between the corners"
    return None
