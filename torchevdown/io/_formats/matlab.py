"""MATLAB files: through SciPy, which loads them whole, or as HDF5 if they are of version 7.3."""

import math
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from torchevdown.io._blocks import Decoder, Findings
from torchevdown.io._errors import EventFileError, Note, translating
from torchevdown.io._formats.arrays import StoredArray, find_table
from torchevdown.io._options import Options
from torchevdown.io._tables.rows import Table, table_decoder

_FORMAT = "MATLAB"
_HEADER_BYTES = 128
# The types of elements, and the classes of arrays, in a file of version 5.
_NUMERIC_TYPES, _MATRIX, _COMPRESSED = (1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18), 14, 15
_CHARACTERS, _SPARSE, _LAST_NUMERIC = 4, 5, 15


def open_decoder(path: Path, options: Options) -> Decoder:
    table = _open_table(path, options)._replace(arrays=())
    if options.origin is not None or not _counts_from_one(table):
        return table_decoder(table, replace(options, origin=options.origin or 0))
    decoder = table_decoder(table, replace(options, origin=1))
    note = Note("has no coordinate 0: took its pixels to count from 1, as MATLAB does", "origin")
    return decoder._replace(notes=(*decoder.notes, note))


def _open_table(path: Path, options: Options) -> Table:
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        if header.startswith(b"MATLAB 7.3"):
            from torchevdown.io._formats import hdf5

            return hdf5.open_table(path, options, _FORMAT)
        from scipy.io import loadmat

        # SciPy reports damage with whatever error it meets first.
        with translating("is truncated, corrupt or not a MATLAB file", Exception):
            if all(header[:4]):  # Version 4 has no elements, and starts with a zero among these.
                _check_elements(memoryview(file.read()), "<" if header.endswith(b"IM") else ">")
            variables = loadmat(file)
    arrays = {
        path: array
        for name, value in variables.items()
        if not name.startswith("__")
        for path, array in _flattened(name, value)
    }
    return find_table(_FORMAT, arrays, options)


def _check_elements(data: memoryview, order: str) -> list[tuple[int, memoryview]]:
    """The type and the bytes of each element. SciPy would crash the process on a damaged one."""
    elements = []
    while data:
        kind, length = struct.unpack_from(f"{order}II", data)
        start = 4 if kind >> 16 else 8  # A small element lies inside its tag.
        kind, length = (kind & 0xFFFF, kind >> 16) if kind >> 16 else (kind, length)
        content = data[start : start + length]
        if len(content) < length or kind not in (*_NUMERIC_TYPES, _MATRIX, _COMPRESSED):
            raise ValueError(f"an element of type {kind} has {len(content)} of {length} bytes")
        if kind == _COMPRESSED:
            _check_elements(memoryview(zlib.decompress(content)), order)
        elif kind == _MATRIX and length:
            _check_matrix(_check_elements(content, order), length, order)
        elements.append((kind, content))
        data = data[start + length + (0 if kind == _COMPRESSED else -(start + length) % 8) :]
    return elements


def _check_matrix(parts: list[tuple[int, memoryview]], length: int, order: str) -> None:
    """Its parts are its flags, its shape and its name, and then what its class calls for."""
    (flags,) = struct.unpack_from(f"{order}I", parts[0][1])
    array_class, is_complex = flags & 0xFF, flags >> 11 & 1
    is_sound = len(parts[0][1]) == 8
    if _CHARACTERS <= array_class <= _LAST_NUMERIC:
        values = [kind for kind, _ in parts[3:] if kind in _NUMERIC_TYPES]
        wanted = (3 if array_class == _SPARSE else 1) + is_complex
        is_sound &= len(values) == len(parts) - 3 == wanted
    if array_class <= _LAST_NUMERIC and array_class != _SPARSE:
        shape = np.frombuffer(parts[1][1], f"{order}u4").tolist()
        is_sound &= len(shape) >= 2 and math.prod(shape) <= length
    if not is_sound:
        raise ValueError(f"an array of class {array_class} lacks its values")


def _flattened(path: str, value: object) -> Iterator[tuple[str, StoredArray]]:
    """The arrays in a variable, with a struct's fields as a group's members."""
    if not isinstance(value, np.ndarray):
        return
    for name in value.dtype.names or ():
        cells = value[name].ravel()
        if len(cells) == 1:
            yield from _flattened(f"{path}/{name}", cells[0])
        elif len(cells) and all(map(_is_one_number, cells)):  # a struct for each event
            yield from _flattened(f"{path}/{name}", np.array([cell.item() for cell in cells]))
    if not value.dtype.hasobject and not value.dtype.names:
        array = value
        yield path, StoredArray(array.shape, array.dtype, lambda _: iter([np.atleast_1d(array)]))


def _is_one_number(cell: object) -> bool:
    return isinstance(cell, np.ndarray) and cell.size == 1 and cell.dtype.kind in "biuf"


def _counts_from_one(table: Table) -> bool:
    """Files that Python or a toolbox saved count from 0, so the values decide."""
    lowest = [
        (rows.x.min(), rows.y.min())
        for rows in table.rows(Findings())
        if rows.x.dtype.kind in "iuf" and rows.y.dtype.kind in "iuf"
    ]
    x, y = np.min(lowest or [(0, 0)], axis=0)
    if not (x >= 1 and y >= 1):
        return False
    if x == 1 or y == 1:
        return True
    raise EventFileError(
        "has no pixel in row or column 0 or 1, so it may count from either: MATLAB counts from 1",
        origin=1,
    )
