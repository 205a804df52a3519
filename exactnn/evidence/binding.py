"""The networks and the VNN-LIB file that evidence is checked against: those given, or those that it holds."""

import json
import os
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from exactnn.checker.evidence import FORMAT, VERSION
from exactnn.checker.reading import Invalid, Json, fields, items, require, well_formed
from exactnn.errors import InputError, UnsupportedError
from exactnn.formats.files import extension, naming, printable
from exactnn.formats.models.json_networks import from_json
from exactnn.formats.models.loading import load
from exactnn.formats.models.nnet import NORMALIZED, require_units
from exactnn.formats.properties.vnnlib import Specification, declared_networks, read_vnnlib
from exactnn.network.digest import digest, written_digest
from exactnn.network.graph import Network


class Source(NamedTuple):
    """A network of the evidence. `file` only helps to find it: the digest says which one it is."""

    digest: str
    file: str | None
    units: str | None
    embedded: Json


class Subjects:
    def __init__(self, given: Sequence[Any]) -> None:
        named = [read_vnnlib(s) if _is_vnnlib(s) else s for s in given]
        specifications = [s for s in named if isinstance(s, Specification)]
        if len(specifications) > 1:
            raise InputError("Evidence is about one property; give at most one VNN-LIB file.")
        self.specification = specifications[0] if specifications else None
        self.networks = [load(s) for s in named if not isinstance(s, Specification)]
        if any(network.is_symbolic for network in self.networks):
            raise UnsupportedError(
                "Evidence cannot be tied to a network with parameters or irrational weights; check it alone, "
                "which confirms its claim on the network that it holds."
            )
        if self.specification:
            require_units(*self.networks)

    def matching(self, sources: list[Source], folder: Path, is_one_of_many: bool) -> list[Network]:
        """A network for each source: one of those given, or else the one that the evidence holds or names."""
        wanted = [source.digest for source in sources]
        as_saved = partial(
            _as_saved, digests=wanted, sources=() if is_one_of_many else sources, folder=folder
        )
        if self.specification and self.networks:
            return self._by_position(self.specification, sources, is_one_of_many, as_saved)
        networks = [*map(as_saved, self.networks)]
        if keys := [*map(digest, networks)]:
            # A network that occurs twice may be given once, but one given twice must occur twice.
            in_order = keys in (wanted[: len(keys)], [*dict.fromkeys(wanted)][: len(keys)])
            require(wanted and (in_order or (is_one_of_many and wanted[0] in keys)), self._mismatch(sources))
        given = dict(zip(keys, networks))
        for source in sources:
            if source.digest not in given:
                given[source.digest] = network = _as_saved(_found(source, folder), wanted)
                require(digest(network) == source.digest, f"{_name(source)} has changed: the digests differ.")
        return [given[source.digest] for source in sources]

    def _by_position(
        self,
        specification: Specification,
        sources: list[Source],
        is_one_of_many: bool,
        as_saved: Callable[[Network], Network],
    ) -> list[Network]:
        """As `verify` binds them. In a folder, a property of one network is a claim about each that is given."""
        is_of_one = sum(declared.equal_to is None for declared in specification.networks) == 1
        reason = self._mismatch(sources)
        for choice in [[f] for f in self.networks] if is_one_of_many and is_of_one else [self.networks]:
            try:
                networks = declared_networks(choice, specification)
            except InputError as error:
                reason = f"The evidence is about another network or another property: {error}"
                continue
            networks = [as_saved(f.shaped(f.input_tensors, f.output_tensors)) for f in networks]
            if [*map(digest, networks)] == [source.digest for source in sources]:
                return networks
        raise Invalid(reason)

    def _mismatch(self, sources: list[Source]) -> str:
        saved = "normalised" if any(source.units for source in sources) else "raw"
        if any(_units(network) not in (None, saved) for network in self.networks):
            return f"The evidence is about another network, or about the .nnet file in {saved} units."
        return "The evidence is about another network: the digests differ."

    def left_out(self, digests: Collection[str]) -> list[str]:
        """The names of the given networks that have none of these digests."""
        keys = [digest(_as_saved(network, digests)) for network in self.networks]
        return [name for name, key in zip(names_of(self.networks, keys), keys) if key not in digests]

    def declared(self) -> tuple[Specification, list[Network]]:
        """The property, with a network for each one that it declares."""
        if self.specification is None or not self.networks:
            raise InputError("A VNN-COMP result file names no network or property; give both after it.")
        return self.specification, declared_networks(self.networks, self.specification)


def sources_of(data: Json) -> list[Source]:
    well_formed(type(data) is dict and data.get("format") == FORMAT, f'The "format" is not "{FORMAT}"')
    if data.get("version") not in (1, VERSION):
        raise UnsupportedError(f"Its version is {data.get('version')!r:.20}, not {VERSION}; upgrade exactnn.")
    sources = []
    for stored in items(data.get("networks")):
        key, file, units, embedded = fields(stored, "digest", file=None, units=None, embedded=None)
        is_sound = type(key) is str and isinstance(file, str | None) and units in (None, "normalized")
        well_formed(is_sound, "A network is misnamed")
        sources.append(Source(key, file, units, embedded))
    return sources


def names_of(networks: Sequence[Network], digests: Sequence[str]) -> list[str]:
    """A file's name is only used if the network was really read from that file."""
    return [
        f"{quoted(network.path.name) if network.path else 'the network'} [{key.partition(':')[2][:12]}]"
        + (f" in {units} units" if (units := _units(network)) else "")
        for network, key in zip(networks, digests)
    ]


def quoted(name: str) -> str:
    """A file's name, such that it cannot be taken for the words around it."""
    return name if re.fullmatch(r"[\w./\\+@-]+", name) else f"`{printable(name).replace('`', ' ')}`"


def _is_vnnlib(given: object) -> bool:
    return isinstance(given, str | os.PathLike) and extension(given) == ".vnnlib"


def _units(network: Network) -> str | None:
    if network.path is None or extension(network.path) != ".nnet":
        return None
    return "normalised" if NORMALIZED in network.notes else "raw"


def _as_saved(
    network: Network, digests: Collection[str], sources: Sequence[Source] = (), folder: Path = Path()
) -> Network:
    """Evidence may be about all samples of a model's fixed batch, or about the same layers in another form."""
    forms = [*filter(None, [network.whole_batch, network])]
    for form in forms:
        if digest(form) in digests:
            return form
    for source in sources:
        with suppress(InputError):
            own = _found(source, folder)
            if own.is_structured and _has_entries_of(network, own):
                own = own.annotated(*network.notes, path=network.path, classes=network.classes)
                return own.shaped(network.input_tensors, network.output_tensors)
    for form in forms:
        if form.is_structured and written_digest(form) in digests:
            return form.written
    return network


def _has_entries_of(network: Network, other: Network) -> bool:
    """The biases tell most networks apart before anything is written out."""
    first, second = ([node.bias for node in each.nodes] for each in (network, other))
    return first == second and written_digest(network) == written_digest(other)


def _name(source: Source) -> str:
    return f"The network {printable(source.file)[-80:]!r}" if source.file else "The network"


def _found(source: Source, folder: Path) -> Network:
    if source.embedded is not None:
        with naming("The embedded network"):
            return from_json(json.dumps(source.embedded))
    if source.file and os.path.isfile(folder / source.file):
        return load(folder / source.file, source.units or "raw")
    raise InputError(f"{_name(source)} is not in the evidence or where it was; give it after the evidence.")
