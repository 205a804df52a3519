"""Tells Numba about the kernel's functions, as parts of one library.

Left to itself, Numba optimises and assembles each function together with all that it calls, so a deep kernel is
compiled many times over. In one library whose other functions are private, that happens to the walk alone.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from exactnn.engine.kernel.marks import MARKED
from exactnn.engine.kernel.walk import walk


def entry(arguments: tuple[Any, ...]) -> int:
    """The one call into the library."""
    return walk(*arguments)


def register(options: dict[str, Any]) -> None:
    library = cpu_target.target_context.codegen().create_library("kernel")
    for function, inline in MARKED.items():
        flags = cpu_target.options.parse_as_flags(
            compiler.Flags(), options | {"nopython": True, "forceinline": inline}
        )
        flags.no_compile = flags.no_cpython_wrapper = True
        _register(function, flags, library)


def _register(function: Callable[..., Any], flags: Any, library: Any) -> None:
    @cache
    def compiled(arguments: tuple[Any, ...]) -> Any:
        contexts = cpu_target.typing_context, cpu_target.target_context
        return compiler.compile_extra(*contexts, function, arguments, None, flags, {}, library=library)

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, arguments: tuple[Any, ...], _: Any) -> Any:
            return compiled(tuple(map(types.unliteral, arguments))).signature

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        description = compiled(tuple(signature.args)).fndesc
        if function is walk:
            _hide_all_but(description.mangled_name, library)
            context.add_linking_libs([library])
        return context.call_internal(builder, description, signature, values)


def _hide_all_but(name: str, library: Any) -> None:
    for defined in library.get_defined_functions():
        if defined.name != name:
            defined.linkage = "internal"
