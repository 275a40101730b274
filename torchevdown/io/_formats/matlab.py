"""MATLAB files: through SciPy, which loads them whole, or as HDF5 if they are of version 7.3."""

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


def open_decoder(path: Path, options: Options) -> Decoder:
    table = _open_table(path, options)._replace(arrays=())
    if options.origin is not None or not _counts_from_one(table):
        return table_decoder(table, replace(options, origin=options.origin or 0))
    decoder = table_decoder(table, replace(options, origin=1))
    note = Note("has no coordinate 0: took its pixels to count from 1, as MATLAB does", "origin")
    return decoder._replace(notes=(*decoder.notes, note))


def _open_table(path: Path, options: Options) -> Table:
    with path.open("rb") as file:
        if file.read(10) == b"MATLAB 7.3":
            from torchevdown.io._formats import hdf5

            return hdf5.open_table(path, options, _FORMAT)
        from scipy.io import loadmat

        # SciPy reports damage with whatever error it meets first.
        with translating("is truncated, corrupt or not a MATLAB file", Exception):
            variables = loadmat(file)
    arrays = {
        path: array
        for name, value in variables.items()
        if not name.startswith("__")
        for path, array in _flattened(name, value)
    }
    return find_table(_FORMAT, arrays, options)


def _flattened(path: str, value: object) -> Iterator[tuple[str, StoredArray]]:
    """The arrays in a variable, with a struct's fields as a group's members."""
    if not isinstance(value, np.ndarray):
        return
    for name in value.dtype.names or ():
        cells = value[name].ravel()
        if len(cells) == 1:
            yield from _flattened(f"{path}/{name}", cells[0])
        elif all(isinstance(cell, np.ndarray) and cell.size == 1 for cell in cells) and len(cells):
            # A struct for each event.
            yield from _flattened(
                f"{path}/{name}",
                np.array(
                    [cell.item() for cell in cells], object if cells[0].dtype.hasobject else None
                ),
            )
    if not value.dtype.hasobject and not value.dtype.names:
        array = value
        yield path, StoredArray(array.shape, array.dtype, lambda _: iter([np.atleast_1d(array)]))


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
