"""That no point is bad, shown by listing all regions. See docs/internals/format/count.md."""

from collections.abc import Sequence

from flint import fmpq

from ..evidence import Evidence
from ..formulas import Formula, alternatives
from ..maps import combined
from ..network import Form, Network, Node
from ..reading import require
from .regions import charts, jumps, regions, slack_form


def check_regions(evidence: Evidence, network: Network, bad: Formula) -> None:
    """`bad` is over the inputs and outputs. On each closed region, the rows of each alternative have no point."""
    require(not jumps(network), "A network with jumps is not affine on closed regions.")
    excluded = alternatives(bad, evidence)
    for chart in charts(evidence.domain):
        inputs = chart.inputs.tolist()
        for region, outputs in regions(network, chart):
            variables = inputs + outputs.tolist()
            for rows in excluded:
                cell = region
                for row in rows:
                    if (cell := cell.cut(slack_form(row, variables), row.strict)).is_empty:
                        break
                require(cell.is_empty, "A point of a region breaks the claim.")


def side_by_side(networks: Sequence[Network], wiring: Sequence[Sequence[int]], inputs: int) -> Network:
    if len(networks) == 1 and [*wiring[0]] == [*range(inputs)]:
        return networks[0]
    nodes, outputs, stop = list[Node](), list[Form](), 1 + inputs
    for network, wires in zip(networks, wiring):
        units = range(stop, stop := stop + sum(node.size for node in network.nodes[:-1]))
        values = [{k: fmpq(1)} for k in (0, *(1 + wire for wire in wires), *units)]
        for node in network.nodes:
            forms = [combined((c, values[k]) for k, c in form.items()) for form in node.arguments]
            nodes.append(node._replace(arguments=forms))
        outputs += nodes.pop().arguments
    return Network(inputs, [*nodes, Node(outputs, "output", [], [], None)])
