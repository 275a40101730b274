"""NumPy's .npy, read as a stream: never mapped, and never unpickled."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from torchevdown.io._blocks import BLOCK_EVENTS, Source
from torchevdown.io._errors import EventFileError, translating
from torchevdown.io._formats.arrays import MAX_COLUMNS, StoredArray, array_source
from torchevdown.io._formats.stamp import read_stamp
from torchevdown.io._options import TableOptions

Opener = Callable[[], AbstractContextManager[IO[bytes]]]

_HEADER_ERRORS = (ValueError, TokenError, SyntaxError, MemoryError)


def open_source(path: Path, options: TableOptions) -> Source:
    array, end = open_array(lambda: path.open("rb"))
    _refuse_pickles(array.dtype)
    if path.stat().st_size < end:
        raise EventFileError(f"is truncated: it has {path.stat().st_size} of {end} bytes")
    with path.open("rb") as file:
        file.seek(end)
        trailer = file.read(256).decode(errors="replace")
    size = read_stamp(trailer)
    if trailer and size is None:
        raise EventFileError("is corrupt, or holds several arrays: more bytes follow the first")
    return array_source("npy", {"array": array}, options, size, stamped=size is not None)


def open_array(opener: Opener) -> tuple[StoredArray, int]:
    """The array in a .npy stream, and the position where its data end."""
    with opener() as file, translating("is not a valid .npy", *_HEADER_ERRORS):
        is_short = npy_format.read_magic(file) == (1, 0)
        read = npy_format.read_array_header_1_0 if is_short else npy_format.read_array_header_2_0
        shape, by_column, dtype = read(file)
        start = file.tell()
    if len(shape) == 2 and shape[0] == 4 and shape[1] > MAX_COLUMNS:
        shape, by_column = shape[::-1], not by_column
    length = shape[0] if shape else 1

    def stream(position: int, row_shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        with opener() as file:
            file.seek(position)
            for first in range(0, length, BLOCK_EVENTS):
                count = min(BLOCK_EVENTS, length - first) * math.prod(row_shape)
                data = file.read(count * dtype.itemsize)
                if len(data) < count * dtype.itemsize:
                    raise EventFileError("is truncated: an array is shorter than its header says")
                yield np.frombuffer(data, dtype).reshape(-1, *row_shape)

    def runs() -> Iterator[np.ndarray]:
        _refuse_pickles(dtype)
        if not (by_column and len(shape) == 2):
            return stream(start, shape[1:])
        columns = (stream(start + i * length * dtype.itemsize, ()) for i in range(shape[1]))
        return (np.stack(parts).T for parts in zip(*columns, strict=True))

    return StoredArray(shape, dtype, runs), start + math.prod(shape) * dtype.itemsize


def _refuse_pickles(dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise EventFileError("holds pickled Python objects, which are never loaded")
