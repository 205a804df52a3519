"""A proof by the difference bound, as docs/internals/format/difference.md spells it."""

import base64
from fractions import Fraction

import numpy as np

from exactnn.analysis.difference.search import DifferenceProof
from exactnn.checker.reading import Json
from exactnn.evidence.records import Record, spelled


def spelled_trees(record: Record, proof: DifferenceProof) -> Json:
    parts = {(part.dimension, part.corners): k for k, part in enumerate(record.domain.parts)}
    trees = [
        {
            "part": parts[region.part.dimension, region.part.corners],
            "rows": record.rows(region.part.constraints),
            "sums": [[[*own], spelled(own.values())] for own in region.sums],
            "box": base64.b64encode(np.array([region.low, region.high], "<f8").tobytes()).decode(),
            "axes": axes,
        }
        for region, axes in proof.trees
    ]
    return {"symbols": proof.symbols, "trees": trees}


def spelled_difference(record: Record, proof: DifferenceProof) -> Json:
    partners = [p and [p.number, *spelled(map(Fraction, (p.scale, p.gain)))] for p in proof.partners]
    own = {"kind": "difference", "swapped": proof.is_swapped, "partners": partners}
    return own | spelled_trees(record, proof)
