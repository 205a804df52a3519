"""Compiles the kernel for the types of some arguments, or loads it from the cache."""

import gc
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import Any

import numba
from filelock import FileLock
from numba.extending import register_jitable

from exactnn.engine.jit import intrinsics
from exactnn.engine.jit.code_cache import CodeCache
from exactnn.engine.kernel.decorators import MARKED
from exactnn.engine.kernel.walk import walk

Dispatcher = Any  # Numba has no types

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": {"contract"}}


def machine_code(example: tuple[object, ...], code: CodeCache | None) -> Callable[[tuple[object, ...]], int]:
    """A function of such tuples, which holds all the arguments of `walk`."""
    signature = (numba.typeof(example),)
    if code is None:
        return _callable(_compiled(signature, None))
    with FileLock(code.folder / "lock"):  # one process compiles, and the others wait
        if not code.is_sealed():
            code.clear()
        elif not _registered.cache_info().currsize:
            with suppress(numba.TypingError):  # the code there is for another processor
                return _callable(_dispatcher(signature, code))
        dispatcher = _compiled(signature, code)
        if dispatcher.stats.cache_misses:
            code.seal()
    return _callable(dispatcher)


def _entry(arguments: tuple[Any, ...]) -> int:
    return walk(*arguments)


def _dispatcher(signature: tuple[object], code: CodeCache | None) -> Dispatcher:
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(code.folder) if code else ""
    try:
        dispatcher = numba.njit(_entry, cache=code is not None, nogil=True, **_OPTIONS)
    finally:
        numba.config.CACHE_DIR = usual
    _spare_registries(dispatcher)
    dispatcher.compile(signature)
    return dispatcher


def _spare_registries(dispatcher: Dispatcher) -> None:
    """Before it reads its cache, Numba imports all that it can compile. Finished code needs only its runtime."""
    with suppress(AttributeError, ImportError, TypeError):  # whatever has changed inside Numba
        from numba.core.runtime import rtsys

        rtsys.initialize(dispatcher.targetctx)
        dispatcher._cache.load_overload = dispatcher._cache._load_overload


def _compiled(signature: tuple[object], code: CodeCache | None) -> Dispatcher:
    """The compiler makes millions of objects that live on, so collecting garbage only costs it time."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        if linking := _registered():
            linking.begin_library()
        return _dispatcher(signature, code)
    finally:
        if was_collecting:
            gc.enable()


def _callable(dispatcher: Dispatcher) -> Callable[[tuple[object, ...]], int]:
    """The types never change, so a call may skip Numba's slow inspection of named tuples."""
    with suppress(AttributeError, KeyError):
        return dispatcher.overloads[dispatcher.signatures[0]].entry_point
    return dispatcher


@cache
def _registered() -> ModuleType | None:
    """The module `linking`, if it works with this Numba. Without it, compiling takes several times as long."""
    intrinsics.register(_OPTIONS | {"forceinline": True})
    linking = _working_linker()
    for function, inline in MARKED.items():
        options = _OPTIONS | {"forceinline": inline}
        if linking:
            linking.register(function, options, function is walk)
        else:
            register_jitable(**options)(function)
    return linking


def _working_linker() -> ModuleType | None:
    try:
        from exactnn.engine.jit import linking

        linking.register(_successor, _OPTIONS, True)
        linking.begin_library()
        return linking if numba.njit(_trial, **_OPTIONS)(1) == 2 else None
    except Exception:  # whatever has changed inside Numba
        return None


def _successor(number: int) -> int:
    return number + 1


def _trial(number: int) -> int:
    return _successor(number)
