"""What a picture calls its inputs, outputs, classes and corners."""

import csv
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from exactnn.errors import InputError
from exactnn.geometry.inequalities import variable_names
from exactnn.network.graph import Network
from exactnn.network.logits import class_name
from exactnn.numbers.text import counted, show
from exactnn.plotting.canvas import literal
from exactnn.plotting.views import View

_FIXED_SHOWN = 4


class Names(NamedTuple):
    inputs: list[str]
    outputs: list[str]
    classes: list[str]  # empty if they have none
    corners: list[str]  # empty unless the domain is a segment or a triangle

    def axes(self, view: View) -> list[str]:
        if self.corners:
            return [f"t, from {self.corners[0]} at 0 to {self.corners[1]} at 1"]
        return [self.inputs[index] for index in view.charts[0].free]

    def of_classes(self, least: bool) -> list[str]:
        """For the legend of a map."""
        if len(self.outputs) == 1:
            signs = ("<", "≥") if least else ("≤", ">")
            return self.classes or [f"{self.outputs[0]} {sign} 0" for sign in signs]
        if least:
            return [f"{name} least" for name in self.classes or self.outputs]
        return self.classes or [f"{name} largest" for name in self.outputs]

    def namings(self, network: Network, by_class: bool) -> list[Sequence[str]]:
        """The ways in which labels may give a class, or none if they are values."""
        if not (by_class or self.classes or network.outputs > 1):
            return []
        count = max(2, network.outputs)
        ways = (self.classes, network.classes, self.outputs, [*map(str, range(count))], ["-1", "1"])
        return [names for names in ways if len(names) == count]

    def fixed(self, view: View) -> str:
        """A line for the title, on the inputs that have one value throughout the view."""
        solved = {} if self.corners else view.charts[0].solved
        fixed = [(index, form.constant) for index, form in sorted(solved.items()) if not form.terms]
        texts = [
            f"{literal(self.inputs[index], 20)} = {show(value)}" for index, value in fixed[:_FIXED_SHOWN]
        ]
        rest = f", and {counted(len(fixed) - len(texts), 'more fixed input')}" * (len(fixed) > len(texts))
        return f"at {', '.join(texts)}{rest}" if fixed else ""


def names_of(
    network: Network,
    view: View,
    inputs: Iterable[str] | None,
    outputs: Iterable[str] | None,
    classes: Iterable[str] | None,
    corners: Iterable[str] | None,
) -> Names:
    """Classes have the names that the model brings, and several outputs those of their classes."""
    x, y = variable_names(network.inputs), variable_names(0, network.outputs)
    count = max(2, network.outputs)
    own = list(network.classes) if len(network.classes) == count else []
    class_names = own if classes is None else _listed(classes, count, "class")
    usual = class_names if len(class_names) == network.outputs else [*map(y, range(network.outputs))]
    letters = [*"PQR"[: len(view.corners)]]
    return Names(
        [*map(x, range(network.inputs))] if inputs is None else _listed(inputs, network.inputs, "input"),
        usual if outputs is None else _listed(outputs, network.outputs, "output"),
        class_names,
        letters if corners is None else _listed(corners, len(letters), "corner"),
    )


def _listed(given: Iterable[str], count: int, thing: str) -> list[str]:
    """One text is a row of a CSV file, unless only one name is wanted."""
    if isinstance(given, str) and count > 1:
        given = next(csv.reader([" ".join(given.splitlines())], skipinitialspace=True))
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    names = [class_name(name).strip() for name in listed]
    if not count:
        raise InputError("Only a segment or a triangle has corners to name; leave out those names.")
    if len(names) != count:
        raise InputError(
            f"Found {counted(len(names), f'{thing} name')}; give {count:,}, one for each {thing}."
        )
    return names
