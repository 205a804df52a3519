"""The tables with which the kernel proves values zero: denominators, and the weights modulo primes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import count, islice, pairwise
from typing import NamedTuple

import numpy as np
from flint import fmpz

from exactnn.engine.kernel.state import FIRST, Program
from exactnn.engine.kernel.zeros import PRIME_BITS
from exactnn.engine.lowering.packing import weight_places
from exactnn.engine.lowering.stages import Stage, written_size
from exactnn.numbers.floats import Array
from exactnn.numbers.integers import IntegerMatrix, binary_parts
from exactnn.numbers.matrix import Floats, Matrix

_NO_TERMS = -(2**40)  # the power of two in the denominator of a form that is zero
_SHORT_PRIME_BITS = 20  # doubles then hold the sums of a layer of a few thousand units
_MAX_WRITTEN = 2**21  # entries of convolutions; beyond, exact maps cost less than writing them out


class Residues(NamedTuple):
    primes: Array
    weights: Array
    biases: Array
    rules: Array


def no_residues() -> Residues:
    return Residues(np.zeros((2, 0)), np.zeros((0, 0)), np.zeros((0, 0)), np.zeros((0, 3, 2, 0)))


def denominators(stages: Sequence[Stage]) -> tuple[Floats, Floats]:
    """For each unit, a number that makes its form integral in every cell: its log2, and itself if short.

    The power of two is followed unit by unit, and the odd part stage by stage.
    """
    twos, odd = np.zeros(stages[0].width, np.int64), 1
    grains: list[Array] = [np.zeros(len(twos))]
    grids: list[Array] = [np.ones(len(twos))]
    for before, stage in pairwise(stages):
        lines, by_rule = before.integer_rules.matrix, np.full((len(before.rules), 2), _NO_TERMS)
        rule_twos, rule_odd = _denominator_parts(lines)
        np.maximum.at(by_rule, (lines.rows // 3, lines.columns), rule_twos)
        outputs = np.maximum(twos + by_rule[before.rule_of, 0], by_rule[before.rule_of, 1])
        weight_twos, weight_odd = _denominator_parts(stage.weights.written)
        bias_twos, bias_odd = _denominator_parts(stage.bias)
        twos = np.full(stage.width, _NO_TERMS)
        twos[stage.bias.rows] = bias_twos
        np.maximum.at(twos, stage.weights.rows, weight_twos + outputs[stage.weights.columns])
        odd = math.lcm(odd * rule_odd * weight_odd, bias_odd)
        grains.append(twos + math.log2(odd))
        is_short = (np.abs(grains[-1]) < 50) & (odd < 2**53)
        grids.append(np.where(is_short, np.ldexp(float(min(odd, 2**53)), twos.clip(-99, 99)), 0))
    return np.concatenate(grains), np.concatenate(grids)


def _denominator_parts(matrix: Matrix) -> tuple[Array, int]:
    """Per entry the power of two that makes it odd over odd, and the lcm of the odd denominators."""
    if matrix.holds_floats:
        return -binary_parts(matrix.values)[1], 1
    fractions = [(int(value.p), int(value.q)) for value in matrix.values]
    twos = [(q & -q).bit_length() - (p & -p).bit_length() for p, q in fractions]
    return np.array(twos, np.int64), math.lcm(*{q // (q & -q) for _, q in fractions})


def residues(stages: Sequence[Stage], program: Program, wanted: int) -> Residues:
    """The program modulo this many primes, none of which divides a denominator."""
    parts = [(stage.integer_weights, stage.integer_bias, stage.integer_rules) for stage in stages]
    primes = np.array(list(islice(_usable_primes(stages, PRIME_BITS + 1), wanted)))
    weights, biases = np.zeros((len(program.weights), wanted)), np.zeros((len(program.biases), wanted))
    rules = []
    for layer, (incoming, bias, rule) in enumerate(parts):
        start = program.starts[program.layers[max(layer - 1, 0), FIRST]]
        weights[start + weight_places(incoming.matrix)] = _reduced(incoming, primes)
        biases[program.layers[layer, FIRST] + bias.matrix.rows] = _reduced(bias, primes)
        rules.append(np.zeros((*rule.matrix.shape, wanted)))
        rules[-1][rule.matrix.rows, rule.matrix.columns] = _reduced(rule, primes)
    return Residues(
        np.array([primes, 1 / primes]), weights, biases, np.concatenate(rules).reshape(-1, 3, 2, wanted)
    )


def modulo_one_prime(stages: Sequence[Stage]) -> tuple[list[Stage], int]:
    """The stages with short weights and biases, whose maps are the same modulo the prime; or as they are, and 0."""
    if written_size(stages) > _MAX_WRITTEN:
        return list(stages), 0
    prime = next(_usable_primes(stages, _SHORT_PRIME_BITS))

    def reduced(integers: IntegerMatrix) -> Matrix:
        matrix, values = integers.matrix, _reduced(integers, np.array([prime]))[:, 0]
        return Matrix.sparse(matrix.shape, matrix.rows, matrix.columns, values)

    short = [replace(s, weights=reduced(s.integer_weights), bias=reduced(s.integer_bias)) for s in stages]
    return short, prime


def _usable_primes(stages: Sequence[Stage], bits: int) -> Iterator[int]:
    """Below 2^bits, descending, without those that divide a denominator."""
    avoided = {m.denominator for s in stages for m in (s.integer_weights, s.integer_bias, s.integer_rules)}
    primes = (_prime(bits, index) for index in count())
    return (prime for prime in primes if all(denominator % prime for denominator in avoided))


def _reduced(matrix: IntegerMatrix, primes: Array) -> Array:
    """The entries modulo each prime."""
    inverses = np.array([pow(matrix.denominator, -1, prime) for prime in primes.tolist()])
    short = np.abs(matrix.values).max(initial=0) < 2**63
    numerators = matrix.values.astype(np.int64) if short else matrix.values
    return (numerators[:, None] % primes).astype(np.int64) * inverses % primes


@cache
def _prime(bits: int, index: int) -> int:
    """Call in order of the index."""
    start = _prime(bits, index - 1) if index else 2**bits + 1
    return next(odd for odd in range(start - 2, 0, -2) if fmpz(odd).is_prime())
