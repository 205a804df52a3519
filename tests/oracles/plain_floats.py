"""Sums in floats, term by term over fractions: in any order, fused or not, flushing or not, or as badly as it can."""

from fractions import Fraction

FORMATS = {"float32": (24, -126), "float16": (11, -14)}  # bits, and the least normal exponent


class Machine:
    """Draws how it rounds. With a `lean` of 1 or −1, each step takes the term that pushes the sum most that way."""

    def __init__(self, r, arithmetic):
        self.r, (self.bits, self.least) = r, FORMATS[arithmetic]
        self.flushes, self.fuses, self.is_wide = (r.random() < share for share in (0.5, 0.5, 0.15))
        self.lean = r.choice([0, 0, 1, -1])

    def rounded(self, value):
        if not (value := Fraction(value)):
            return value
        exponent = value.numerator.bit_length() - value.denominator.bit_length()
        exponent -= abs(value) < Fraction(2) ** exponent
        step = Fraction(2) ** (max(exponent, self.least) + 1 - self.bits)
        return Fraction(0) if self.flushes and exponent < self.least else round(value / step) * step

    def dot(self, weights, values, bias=0):
        terms = [self.rounded(w) * v for w, v in zip(weights, values)] + [self.rounded(bias)]
        if self.is_wide:
            return self.rounded(sum(terms))
        terms = terms if self.fuses else [*map(self.rounded, terms)]
        self.r.shuffle(terms)
        while len(terms) > 1:
            if self.lean:
                terms.sort(key=abs)
                first = terms.pop()
                terms.sort(key=lambda t: self.lean * (self.rounded(first + t) - first - t))
            else:
                first = terms.pop(self.r.choice([0, -1]))
            terms.append(self.rounded(first + terms.pop()))
        return self.rounded(terms[0])

    def run(self, network, point):
        """Each node is one sum and its units."""
        values = {"input": [*map(self.rounded, point)]}
        for node in network.nodes:
            given = [v for name in node.weights for v in values[name]]
            rows = zip(node.bias.tolist(), *(matrix.tolist() for matrix in node.weights.values()))
            sums = [self.dot([w for row in own for w in row], given, bias) for [bias], *own in rows]
            values[node.name] = [*map(self.rounded, node.operation(sums))] if node.operation else sums
        return values["output"]
