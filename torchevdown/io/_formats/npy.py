"""NumPy's .npy, read as a stream: never mapped, and never unpickled."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from torchevdown.io._blocks import BLOCK_EVENTS, Decoder, Findings
from torchevdown.io._errors import EventFileError, translating
from torchevdown.io._formats.arrays import StoredArray, find_table
from torchevdown.io._formats.stamp import read_stamp
from torchevdown.io._options import Options
from torchevdown.io._tables.rows import Rows, table_decoder

Opener = Callable[[], AbstractContextManager[IO[bytes]]]

_HEADER_ERRORS = (ValueError, TypeError, TokenError, SyntaxError, MemoryError)


def open_decoder(path: Path, options: Options) -> Decoder:
    length = path.stat().st_size
    array, end = open_array(lambda: path.open("rb"), length)
    _refuse_pickles(array.dtype)
    with path.open("rb") as file:
        file.seek(min(end, length))
        trailer = file.read(256).decode(errors="replace")
    if trailer and read_stamp(trailer) is None:
        raise EventFileError("is corrupt, or holds several arrays: more bytes follow the first")
    table = find_table("npy", {"array": array}, options, trailer)

    def rows(findings: Findings) -> Iterator[Rows]:
        if length < end:
            findings.cut = f"it has {length:,} of {end:,} bytes"
        return table.rows(findings)

    return table_decoder(table._replace(rows=rows), options)


def open_array(opener: Opener, length: int | None = None) -> tuple[StoredArray, int]:
    """The whole rows in a .npy stream of `length` bytes, and where its header puts the end."""
    with opener() as file, translating("is not a valid .npy", *_HEADER_ERRORS):
        is_short = npy_format.read_magic(file) == (1, 0)
        read = npy_format.read_array_header_1_0 if is_short else npy_format.read_array_header_2_0
        shape, by_column, dtype = read(file)
        start = file.tell()
    end = start + math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0:
        raise EventFileError(f"is corrupt: its header gives the shape {shape}")
    # The shape in the order of the bytes. Along its first axis, they can be read in one sweep.
    stored = (shape[::-1] if by_column else shape) or (1,)
    if length is not None and length < end and not dtype.hasobject:
        if len(stored) > 1 and stored[0] < stored[1]:
            raise EventFileError(f"is truncated: it has {length:,} of {end:,} bytes")
        stored = ((length - start) // ((end - start) // stored[0]), *stored[1:])
        shape = stored[::-1] if by_column else stored

    def stream(position: int, count: int, row_shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        with opener() as file:
            file.seek(position)
            for first in range(0, count, BLOCK_EVENTS):
                rows = min(BLOCK_EVENTS, count - first)
                data = file.read(size := rows * math.prod(row_shape) * dtype.itemsize)
                if len(data) < size:
                    raise EventFileError("is truncated: an array is shorter than its header says")
                yield np.ndarray((rows, *row_shape), dtype, data)

    def runs(axis: int) -> Iterator[np.ndarray]:
        _refuse_pickles(dtype)
        parts: Iterator[np.ndarray]
        if not math.prod(stored):
            return iter(())
        if len(stored) != 2 or axis == by_column:
            parts = stream(start, stored[0], stored[1:])
        else:
            step = stored[1] * dtype.itemsize
            lines = (stream(start + index * step, stored[1], ()) for index in range(stored[0]))
            parts = (np.stack(pieces) for pieces in zip(*lines, strict=True))
        return (part.T for part in parts) if by_column else parts

    return StoredArray(shape, dtype, runs), end


def _refuse_pickles(dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise EventFileError("holds pickled Python objects, which are never loaded")
