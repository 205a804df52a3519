"""What a run of a module computes, as terms, and which term each entry of PyTorch's memory holds."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from exactnn.numbers.matrix import Indices
from exactnn.runtime.caching import cached_property

PICK, INPUT, STATE, BITS = "pick", "input", "state", "bits"


@dataclass(frozen=True, eq=False)
class Term:
    """Result number `index` of an operator, whose tensor arguments are terms.

    A term that is the same in every run has the `value` that PyTorch computed. A stored one has nothing else.
    """

    shape: tuple[int, ...]
    dtype: torch.dtype
    value: torch.Tensor | None = None
    operator: torch._ops.OpOverload | str | None = None
    arguments: Mapping[str, object] = field(default_factory=dict)
    index: int = 0

    def __post_init__(self) -> None:
        if self.varies:
            repr(self)  # operands first, so that no digest recurses

    @classmethod
    def stored(cls, tensor: torch.Tensor) -> Term:
        return cls(tuple(tensor.shape), tensor.dtype, tensor.detach().clone())

    @property
    def varies(self) -> bool:
        return self.value is None

    @property
    def operands(self) -> list[Term]:
        return terms_in(self.arguments)

    @cached_property
    def digest(self) -> str:
        """Terms with one digest are one function."""
        digest = hashlib.sha256(repr((self.shape, self.dtype)).encode())
        if self.value is not None:
            flat = torch.empty(self.shape, dtype=self.dtype).copy_(self.value).reshape(-1)
            digest.update(flat.view(torch.uint8).numpy())
        else:
            parts = [a.tobytes() if isinstance(a, np.ndarray) else a for a in self.arguments.values()]
            digest.update(repr((self.operator, self.index, parts)).encode())
        return digest.hexdigest()

    def __repr__(self) -> str:
        return self.digest


def terms_in(value: object) -> list[Term]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Term)]


def places(tensor: torch.Tensor) -> Indices:
    """Where in its storage each entry lies."""
    axes = np.indices(tensor.shape, sparse=True)
    return np.asarray(
        sum((axis * step for axis, step in zip(axes, tensor.stride())), tensor.storage_offset())
    )


class Memory:
    """One storage. Views and changes in place need no rules of their own: they read and write its entries.

    An entry is a place within one of `terms`, or else (with the owner −1) the number that PyTorch holds there.
    """

    def __init__(self, storage: torch.UntypedStorage, is_ours: bool) -> None:
        self._storage = storage  # so that its address is not used again
        self._is_ours = is_ours
        self.terms: list[Term] = []
        self._owners, self._places = np.zeros((2, 0), np.int64)

    @property
    def is_writable(self) -> bool:
        """It is neither the user's nor shared with NumPy, whose arrays would show the values of one run."""
        return self._is_ours and self._storage.resizable()

    def read(self, tensor: torch.Tensor) -> Term:
        shape = tuple(tensor.shape)
        if not self.terms or not tensor.numel():
            return Term.stored(tensor)
        if self.terms[-1].dtype != tensor.dtype or tensor.is_neg():
            return Term(shape, tensor.dtype, None, BITS)
        entries = self._entries(tensor)
        owners, within = self._owners[entries], self._places[entries]
        used, which = np.unique(owners, return_inverse=True)
        parts = [self.terms[owner] if owner >= 0 else self._rest(tensor, owners < 0) for owner in used]
        own = np.arange(tensor.numel()).reshape(shape)
        within = np.where(owners < 0, own, within)
        if len(parts) == 1 and parts[0].shape == shape and (within == own).all():
            return parts[0]
        value = None if any(part.varies for part in parts) else tensor.detach().clone()
        arguments = {"parts": parts, "which": which.reshape(shape), "within": within}
        return Term(shape, tensor.dtype, value, PICK, arguments)

    def write(self, tensor: torch.Tensor, term: Term) -> None:
        if self.terms and self.terms[-1].dtype != tensor.dtype:
            self.terms = [Term(old.shape, tensor.dtype, None, BITS) for old in self.terms]
        elif term.operator is None:
            if self.terms:
                entries = self._entries(tensor)
                self._owners[entries] = -1
        else:
            entries = self._entries(tensor)
            self._owners[entries] = len(self.terms)
            self._places[entries] = np.arange(tensor.numel()).reshape(term.shape)
            self.terms.append(term)

    def forget(self) -> None:
        """What an earlier input left here is state."""
        self.terms = [Term(t.shape, t.dtype, None, STATE) if t.varies else t for t in self.terms]

    def _entries(self, tensor: torch.Tensor) -> Indices:
        if (missing := self._storage.nbytes() // tensor.element_size() - len(self._owners)) > 0:
            self._owners, self._places = (
                np.append(table, np.full(missing, -1)) for table in (self._owners, self._places)
            )
        return places(tensor)

    @staticmethod
    def _rest(tensor: torch.Tensor, is_used: np.ndarray) -> Term:
        return Term.stored(tensor.masked_fill(torch.as_tensor(~is_used), 0))
