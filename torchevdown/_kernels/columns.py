"""Read and write events in the caller's own types. Every value is checked as it is read."""

import hashlib
from collections.abc import Callable
from functools import lru_cache
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import overload
from numpy import int64, uint64

from torchevdown._kernels.compiler import inline, kernel_variant, prefetch

# A contiguous structured array, or the four contiguous arrays x, y, t and p.
EventColumns = Any
# The dtype of the one, or the four dtypes of the other.
Layout = np.dtype | tuple[Any, ...]

# Which values of p a loop met, as bits, and whether it stopped at a bad or out-of-order event.
SAW_MINUS_ONE, SAW_ZERO, SAW_ONE, REJECTED = 1, 2, 4, 8
_AHEAD = 256


@lru_cache(maxsize=1024)
def compiled_for(loop: FunctionType, *arguments: Layout | str) -> Callable[..., Any]:
    """`loop` for events of these layouts, `"array"`s of int64, `"int"`s and `"float"`s.

    It checks no types. With the layout known, each field is at a constant offset, which halves the
    cost of reading. Left to itself, Numba would compile again for a read-only chunk in the middle
    of a live stream.
    """
    signature = tuple(map(_numba_type, arguments))
    copy = FunctionType(loop.__code__, loop.__globals__, loop.__name__, None, loop.__closure__)
    name = hashlib.sha256(str(signature).encode()).hexdigest()[:16]
    return kernel_variant(name)(copy).compile(signature)


def _numba_type(argument: Layout | str) -> Any:
    if isinstance(argument, str):
        return {"array": types.int64[::1], "int": types.int64, "float": types.float64}[argument]
    if isinstance(argument, tuple):
        return types.Tuple([_numba_type(dtype) for dtype in argument])
    if argument.fields and "x" in argument.fields:  # Other fields can be of types that Numba lacks.
        fields = {name: argument.fields[name][:2] for name in "xytp"}
        formats, offsets = map(list, zip(*fields.values(), strict=True))
        layout: Any = {"names": list(fields), "formats": formats, "offsets": offsets}
        argument = np.dtype(layout | {"itemsize": argument.itemsize})
    return types.Array(numba.from_dtype(argument), 1, "C", aligned=False)


def length(columns: EventColumns) -> Any:
    """The number of events. Like the next three, it exists only in compiled code."""


def _fields(columns: EventColumns, index: Any) -> Any: ...


def _prefetch(columns: EventColumns, index: int) -> None: ...


def write(columns: EventColumns, index: int, x: Any, y: Any, t: int, p: int) -> None: ...


_OVERLOAD: dict[str, Any] = {"strict": False, "jit_options": {"forceinline": True, "_nrt": False}}


@overload(length, **_OVERLOAD)
def _length(columns: Any) -> Any:
    return (lambda c: len(c)) if isinstance(columns, types.Array) else (lambda c: len(c[0]))


@overload(_fields, **_OVERLOAD)
def _read(columns: Any, index: Any) -> Any:
    if isinstance(columns, types.Array):
        return lambda c, i: (c[i].x, c[i].y, c[i].t, c[i].p)
    return lambda c, i: (c[0][i], c[1][i], c[2][i], c[3][i])


@overload(_prefetch, **_OVERLOAD)
def _prefetch_event(columns: Any, index: Any) -> Any:
    if isinstance(columns, types.Array):
        return lambda c, i: prefetch(c, i)
    return lambda c, i: prefetch(c[2], i)


@overload(write, **_OVERLOAD)
def _write(columns: Any, index: Any, x: Any, y: Any, t: Any, p: Any) -> Any:
    def to_record(columns: Any, index: int, x: int, y: int, t: int, p: int) -> None:
        event = columns[uint64(index)]
        event.x, event.y, event.t, event.p = x, y, t, p

    def to_arrays(columns: Any, index: int, x: int, y: int, t: int, p: int) -> None:
        i = uint64(index)
        columns[0][i], columns[1][i], columns[2][i], columns[3][i] = x, y, t, p

    return to_record if isinstance(columns, types.Array) else to_arrays


@inline
def read(columns: EventColumns, index: int) -> tuple[uint64, uint64, int64, int64]:
    """Negative coordinates come out huge, so one comparison bounds each."""
    x, y, t, p = _fields(columns, uint64(index))
    return uint64(int64(x)), uint64(int64(y)), int64(t), int64(p)


@inline
def is_outside(x: uint64, y: uint64, of_x: np.ndarray, of_y: np.ndarray) -> np.bool_:
    return x >= uint64(len(of_x)) or y >= uint64(len(of_y))


@inline
def polarity_bit(columns: EventColumns, p: int64) -> int64:
    if isinstance(_fields(columns, 0)[3], bool):
        return int64(0)
    return int64(1) << int64(min(uint64(p + 1), uint64(3)))


@inline
def prefetch_events(columns: EventColumns, index: int, count: int) -> None:
    """Start loading events well ahead. Beside other traffic, the processor itself is too late."""
    for at in range(0, count, 4):
        _prefetch(columns, index + _AHEAD + at)


def survey(columns: EventColumns, of_x: np.ndarray, of_y: np.ndarray, previous: int) -> int:
    """The polarity bits of the events, or REJECTED."""
    seen = 0
    for index in range(length(columns)):
        x, y, t, p = read(columns, index)
        if is_outside(x, y, of_x, of_y) or t < previous:
            return REJECTED
        previous = t
        seen |= polarity_bit(columns, p)
    return seen


def unpack_events(
    out: EventColumns, keys: np.ndarray, times: np.ndarray, width: int, off: int
) -> None:
    """Write events keyed `cell << 1 | on` as x, y, t and p, with `off` for the darker polarity."""
    for index in range(len(keys)):
        key = keys[index]
        row, column = divmod(np.uint32(key >> 1), np.uint32(width))
        write(out, index, column, row, times[index], 1 if key & 1 else off)
