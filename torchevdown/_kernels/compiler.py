"""How this package compiles its loops."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

# The loops allocate nothing, so they run without reference counting, which is slow inside a loop.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "fastmath": {"contract"}}
_PIECE_OPTIONS: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}


class _QuickCache(FunctionCache):
    """Loads a loop without first importing all of Numba's compiler, which takes half a second."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:12]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop over NumPy arrays with Numba. It releases the GIL, and is cached on disk.

    Args:
        function: It may not allocate, so pass it the arrays that it fills.

    Returns:
        The function, which compiles at its first call.
    """
    # Numba watches only a loop's own file, and would miss an edit to a piece that it inlines.
    function.__qualname__ += f"_{_source_digest()}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # Neither the install nor the user's cache folder is writable.
        dispatcher._cache = _QuickCache(function)
    return dispatcher


def kernel_variant(name: str) -> Callable[[Callable[..., Any]], Any]:
    """`kernel` for a closure. Cached code is linked by name, so each variant needs its own."""

    def decorate(function: Callable[..., Any]) -> Any:
        function.__qualname__ = f"{function.__name__}_{name}"
        return kernel(function)

    return decorate


def fixed_types(dispatcher: Any) -> Any:
    """For a kernel that always gets the same types. Looking at them would show in a short call."""
    entry = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return entry(*arguments)

    return call


def inline(function: Callable[..., Any]) -> Any:
    """A piece of a loop, compiled into its caller."""
    return numba.njit(forceinline=True, **_PIECE_OPTIONS)(function)


def rare(function: Callable[..., Any]) -> Any:
    """A piece of a loop that runs seldom, or is too large to copy into each caller."""
    return numba.njit(**_PIECE_OPTIONS)(function)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])
        return context.get_dummy_value()

    return types.none(array, types.int64), emit


@intrinsic(prefer_literal=True)
def on_stack(_: Any, length: Any) -> Any:
    """An int64 array of a constant length, which lasts until the caller returns."""
    kind = types.int64[::1]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        from numba.np.arrayobj import populate_array  # Late: it loads much of the compiler.

        data = cgutils.alloca_once(builder, cgutils.intp_t, length.literal_value)
        data.align, size = 64, cgutils.intp_t(8)
        array = context.make_array(kind)(context, builder)
        return populate_array(array, data, arguments, [size], size, None)._getvalue()

    return kind(length), emit
