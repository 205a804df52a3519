"""The evidence of `best`."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path

from exactnn.analysis.approximation.error import error
from exactnn.analysis.lower_bounds.best import BestApproximation
from exactnn.checker.reading import Json
from exactnn.errors import UnsupportedError
from exactnn.evidence.records import spelled, spelled_number
from exactnn.evidence.targets import stored
from exactnn.evidence.writers.lower_bound import Confirmed, witnesses
from exactnn.expressions.quantity import Quantity
from exactnn.network.graph import Network
from exactnn.numbers.rational import to_fraction
from exactnn.runtime.job import Options

_SPLITS = 20_000  # the checker's budget of bisections, which grows with the pieces


class Writer(Confirmed):
    def __init__(self, result: BestApproximation, options: Options) -> None:
        super().__init__(result, options)
        against = isinstance(result.target, Network)
        self.result = result
        self.networks = [f for f in (result.network, result.target) if isinstance(f, Network)]
        self.domain = result.domain
        lower = upper = result.tolerance or Fraction(0)
        if result.optimum is not None:
            lower, upper = self._loosened(
                result.optimum, result.optimum.exact is not None and not result.relative
            )
        self.claim = {
            "kind": "best",
            "norm": result.norm,
            "relative": bool(result.relative),
            "continuous": result.continuous,
            "pieces": result.pieces,
            "error": spelled_number(upper),
            "min_pieces": result.min_pieces or (result.budget or 0) + 1,
            "min_error": spelled_number(lower),
            "strict": result.optimum is None,
        } | ({} if against else {"target": stored(result.target)})

    def evidence(self, folder: Path | None = None) -> Json:
        """An exact optimum is claimed as such, unless the checker has only balls for the target's values."""
        if (optimum := self.result.optimum) is not None and optimum.exact is not None:
            with suppress(UnsupportedError):
                return super().evidence(folder)
            self.claim["min_error"] = spelled_number(self._loosened(optimum, False)[0])
        return super().evidence(folder)

    def _loosened(self, value: Quantity, is_exact: bool, digits: int = 2) -> tuple[Fraction, Fraction]:
        """Balls cannot confirm an equality, so an enclosure is widened in a digit beyond those asked for."""
        room = Fraction(not is_exact, 10 ** (self.result.digits + digits))
        wider = Quantity.enclosed(value.lower * (1 - room), value.upper * (1 + room), self.result.digits)
        return to_fraction(wider.lower), to_fraction(wider.upper)

    def proof(self) -> Json:
        result = self.result
        proof = {
            "upper": {"kind": "exhaustive", "digits": result.digits + 4, "splits": _SPLITS},
            "lower": witnesses((Fraction(0),), (Fraction(1),), result.witnesses, result.grid),
        }
        if result.relative and result.norm == "l1":
            about = result.network * 0, result.target, result.domain
            size = error(*about, norm="l1", digits=result.digits + 4, **self.options).error
            proof["size"] = spelled(self._loosened(size, False, 3))
        return proof
