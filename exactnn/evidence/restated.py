"""Results about parameters or real constants, whose evidence is that of another question."""

from abc import ABC, abstractmethod

from exactnn.analysis.regions.regions import Regions
from exactnn.errors import UnsupportedError
from exactnn.formats.properties.domains import DescribedDomain
from exactnn.results import Result
from exactnn.verification.verify import Verification


class Restated(ABC):
    @abstractmethod
    def smtlib(self) -> str:
        """The claim as a whole SMT-LIB file."""

    @abstractmethod
    def verification(self) -> Verification:
        """The engine's verdict, on a network that has the parameters as inputs."""


def certifiable(result: object) -> object:
    """The result to write evidence for. A verdict on a domain that ends at pi is one on a box around or within it."""
    if isinstance(result, Restated):
        return result.verification()
    result = result.summary() if isinstance(result, Regions) else result
    is_enclosed = isinstance(result, Result) and isinstance(result.domain, DescribedDomain)
    if is_enclosed and not isinstance(result, Verification):
        raise UnsupportedError(
            "A value on a domain with irrational ends has no evidence; give rational ends."
        )
    return result
