"""What Python gets in place of a value that varies. It can be kept, combined and printed, but decides nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

_ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"]
_OTHERS = ["neg", "abs", "round", "setitem", "eq", "ne", "lt", "le", "gt", "ge"]
_COPIES = {"copy", "flatten", "tolist", "item", "mean", "sum", "max", "min", "std", "var", "argmax", "argmin"}
_VIEWS = {"reshape", "ravel", "squeeze", "astype", "round", "T", "shape"}


class Unknown:
    def __init__(self, refuse: Callable[[], NoReturn]) -> None:
        self._refusal = refuse

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return (lambda entry: None) if name == "append" else self

    def __call__(self, *args: object, **kwargs: object) -> Unknown:
        if any(isinstance(argument, UnknownArray) for argument in (*args, *kwargs.values())):
            self._refuse()  # it may be where the result is written
        return self

    def __getitem__(self, index: object) -> Unknown:
        return self

    def _other(self, *args: object) -> Unknown:
        return Unknown(self._refusal)

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        self._refusal()

    def __repr__(self) -> str:
        return "?"

    def __format__(self, specification: str) -> str:
        return "?"


class UnknownArray(Unknown):
    """It shares its memory with a tensor, so nothing may write to it."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._other() if name in _COPIES else self if name in _VIEWS else self._refuse()

    def __setattr__(self, name: str, value: object) -> None:
        if name != "_refusal":
            self._refuse()
        super().__setattr__(name, value)


for _name in [*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), *_OTHERS]:
    setattr(Unknown, f"__{_name}__", Unknown._other)
for _name in ["bool", "float", "int", "index", "len", "iter", "hash", "contains", "array"]:
    setattr(Unknown, f"__{_name}__", Unknown._refuse)
for _name in ["setitem", *(f"i{name}" for name in _ARITHMETIC)]:
    setattr(UnknownArray, f"__{_name}__", Unknown._refuse)
