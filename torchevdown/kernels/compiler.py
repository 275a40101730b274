"""How this package compiles its loops."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba import types

# The loops allocate nothing, so they run without reference counting, which is slow inside a loop.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "fastmath": {"contract"}}
_PIECE_OPTIONS: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """A loop that Python calls. It releases the GIL, and is cached on disk."""
    try:
        return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder is writable.
        return numba.njit(nogil=True, **_OPTIONS)(function)


def kernel_variant(name: str) -> Callable[[Callable[..., Any]], Any]:
    """`kernel` for a closure. Cached code is linked by name, so each variant needs its own."""

    def decorate(function: Callable[..., Any]) -> Any:
        function.__qualname__ = f"{function.__name__}_{name}"
        return kernel(function)

    return decorate


def inline(function: Callable[..., Any]) -> Any:
    """A piece of a loop, compiled into its caller."""
    return numba.njit(forceinline=True, **_PIECE_OPTIONS)(function)


def rare(function: Callable[..., Any]) -> Any:
    """A piece of a loop that runs seldom, or is too large to copy into each caller."""
    return numba.njit(**_PIECE_OPTIONS)(function)


@lru_cache(maxsize=1024)
def for_columns(
    loop: Any, column_types: tuple[np.dtype, ...], arguments: str
) -> Callable[..., Any]:
    """`loop` compiled once for event columns of these types, whatever their strides and flags.

    Numba would compile again for a read-only array or a single event, in the middle of a live
    stream. `arguments` has a letter for each: `r` columns to read, `w` columns to write, `a` a
    contiguous int64 array, `i` an integer. The result does not check what it is given.
    """

    def columns(readonly: bool) -> types.Type:
        arrays = [
            types.Array(numba.from_dtype(dtype), 1, "A", readonly=readonly, aligned=False)
            for dtype in column_types
        ]
        return types.Tuple(arrays)

    by_letter = {"r": columns(True), "w": columns(False), "a": types.int64[::1], "i": types.int64}
    return loop.compile(tuple(by_letter[letter] for letter in arguments))
