"""Tells Numba about the kernel's functions, as parts of one library. This rests on Numba's internals.

Left to itself, Numba optimises and assembles each function together with all that it calls, so a deep kernel is
compiled many times over. Here the functions are only collected, and are optimised once, with their entry.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

_libraries: list[Any] = []  # the last one is being filled; a library takes no more once it is linked


def begin_library() -> None:
    codegen = cpu_target.target_context.codegen()
    library = codegen.create_library("kernel")
    library._optimize_functions = lambda module: setattr(module, "data_layout", codegen._data_layout)
    library._optimize_final_module = lambda: None
    library._finalize_final_module = lambda: setattr(library, "_finalized", True)
    _libraries.append(library)


def register(function: Callable[..., object], options: dict[str, object], is_outermost: bool) -> None:
    flags = cpu_target.options.parse_as_flags(compiler.Flags(), options | {"nopython": True})
    flags.no_compile = flags.no_cpython_wrapper = True

    @cache
    def compiled(arguments: tuple[Any, ...], library: Any) -> Any:
        contexts = cpu_target.typing_context, cpu_target.target_context
        return compiler.compile_extra(*contexts, function, arguments, None, flags, {}, library=library)

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, arguments: tuple[Any, ...], _: Any) -> Any:
            return compiled(tuple(map(types.unliteral, arguments)), _libraries[-1]).signature

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        description = compiled(tuple(signature.args), _libraries[-1]).fndesc
        if is_outermost:
            _hide_all_but(description.mangled_name, _libraries[-1])
            context.add_linking_libs([_libraries[-1]])
        return context.call_internal(builder, description, signature, values)


def _hide_all_but(name: str, library: Any) -> None:
    for defined in library.get_defined_functions():
        if defined.name != name:
            defined.linkage = "internal"
