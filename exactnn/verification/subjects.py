"""The networks and the VNN-LIB file that evidence is checked against: those given, or those that it holds."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from exactnn.checker.digest import digest
from exactnn.checker.invalid import require
from exactnn.checker.schema import Source
from exactnn.errors import InputError
from exactnn.formats.files import extension, naming, printable
from exactnn.formats.models import load
from exactnn.formats.native import from_json
from exactnn.formats.nnet import RAW_BY_DEFAULT, require_units
from exactnn.formats.vnnlib import Specification, read_vnnlib
from exactnn.network.graph import Network


class Subjects:
    def __init__(self, given: Sequence[Any]) -> None:
        named = [read_vnnlib(s) if _is_vnnlib(s) else s for s in given]
        specifications = [s for s in named if isinstance(s, Specification)]
        if len(specifications) > 1:
            raise InputError("Evidence is about one property; give at most one VNN-LIB file.")
        self.specification = specifications[0] if specifications else None
        self.networks = [load(s) for s in named if not isinstance(s, Specification)]
        if self.specification:
            require_units(*self.networks)

    def matching(self, sources: list[Source], folder: Path, is_one_of_many: bool) -> list[Network]:
        """A network for each source: one of those given, or else the one that the evidence holds or names."""
        units = next((source.units for source in sources if source.units), None)
        networks = [_in_units(network, units) for network in self.networks]
        keys, wanted = [*map(digest, networks)], [source.digest for source in sources]
        if keys:
            # A network that occurs twice may be given once, but one given twice must occur twice.
            in_order = keys in (wanted[: len(keys)], [*dict.fromkeys(wanted)][: len(keys)])
            # Whoever gives the property need not read the claim, and would not see a stranger in it.
            needed = wanted if self.specification else wanted[:1]
            fits = (in_order or (is_one_of_many and wanted)) and set(needed) <= set(keys)
            require(fits, "The evidence is about another network: the digests differ.")
        given = dict(zip(keys, networks))
        for source in sources:
            if source.digest not in given:
                given[source.digest] = network = _found(source, folder)
                require(digest(network) == source.digest, f"{_name(source)} has changed: the digests differ.")
        return [given[source.digest] for source in sources]

    def declared(self) -> tuple[Specification, list[Network]]:
        """The property, with a network for each one that it declares."""
        if self.specification is None or not self.networks:
            raise InputError("A VNN-COMP result file names no network or property; give both after it.")
        return self.specification, declared_networks(self.networks, self.specification)


def declared_networks(given: Sequence[Network], specification: Specification) -> list[Network]:
    """One for each declaration. A network that is declared equal to an earlier one may be left out."""
    declarations, name = specification.networks, repr(printable(specification.path.name))
    own = [declared for declared in declarations if declared.equal_to is None]
    if len(given) not in (len(own), len(declarations)):
        raise InputError(
            f"{name} declares {len(own)} distinct network{'s' * (len(own) > 1)}, not {len(given)}; "
            "give one for each, in its order."
        )
    named = dict(zip((d.name for d in (own if len(given) == len(own) else declarations)), given))
    for declared in declarations:
        network = named.get(declared.name) or named.setdefault(declared.name, named[declared.equal_to or ""])
        if (network.inputs, network.outputs) != (declared.inputs, declared.outputs):
            raise InputError(
                f"{name} speaks of {declared.inputs} inputs and {declared.outputs} outputs, and the network "
                f"has {network.inputs} and {network.outputs}; give the network that it was written for."
            )
        if declared.equal_to and digest(network) != digest(named[declared.equal_to]):
            raise InputError(
                f"{declared.name!r} is declared equal to {declared.equal_to!r}, and the two networks "
                "differ; give only the first."
            )
    return [named[declared.name] for declared in declarations]


def names_of(networks: Sequence[Network], digests: Sequence[str]) -> list[str]:
    """A file's name is only used if the network was really read from that file."""
    return [
        f"{printable(network.path.name) if network.path else 'the network'} [{key.partition(':')[2][:12]}]"
        for network, key in zip(networks, digests)
    ]


def _is_vnnlib(given: Any) -> bool:
    return isinstance(given, str | os.PathLike) and extension(given) == ".vnnlib"


def _in_units(network: Network, units: str | None) -> Network:
    """An .nnet file whose units were left open is read in those of the evidence."""
    is_open = RAW_BY_DEFAULT in network.notes
    return load(network.path, units) if is_open and units and network.path else network


def _name(source: Source) -> str:
    return f"The network {printable(source.file)[-80:]!r}" if source.file else "The network"


def _found(source: Source, folder: Path) -> Network:
    if len(source.embedded):
        with naming("The embedded network"):
            return from_json(bytes(source.embedded))
    if source.file and os.path.isfile(folder / source.file):
        return load(folder / source.file, source.units or "raw")
    raise InputError(f"{_name(source)} is not in the evidence or where it was; give it after the evidence.")
