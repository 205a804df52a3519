"""The published counts and ranges."""

import csv
from fractions import Fraction

import numpy as np

import exactnn


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def check(row, network, domain):
    found = exactnn.regions(network, domain)
    assert found.count == int(row["activation_regions"]), row
    if row.get("linear_regions"):
        assert found.linear_count == int(row["linear_regions"]), row
    if row["min"]:
        [(low, high)] = exactnn.output_range(network, domain, output=0).outputs
        assert (low.exact, high.exact) == (Fraction(row["min"]), Fraction(row["max"])), row


def test_seeded_and_degenerate_networks(data):
    for row in rows(data / "regions" / "expected.csv"):
        check(row, exactnn.load(data / "regions" / row["network"]), row["domain"])


def test_acas_xu(data):
    for row in rows(data / "acasxu" / "regions.csv"):
        check(row, exactnn.load(data / "acasxu" / row["onnx"]), data / "acasxu" / row["vnnlib"])


def test_a_line_through_an_image_model(data):
    network = exactnn.load(data / "regions" / "random-784-256x3-10.onnx")
    line = exactnn.segment(*(np.load(data / "regions" / f"line-{end}.npy") for end in ("from", "to")))
    assert exactnn.regions(network, line).count == 342
