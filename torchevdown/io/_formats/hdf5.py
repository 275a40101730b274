"""HDF5: DSEC's layout is written, and it and its relatives are read."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from torchevdown.io._blocks import BLOCK_EVENTS, Source
from torchevdown.io._errors import EventFileError, translating
from torchevdown.io._formats.arrays import StoredArray, array_source
from torchevdown.io._formats.stamp import read_stamp
from torchevdown.io._options import TableOptions, checked_size

_H5PY_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError)
_CHUNK_CACHE_BYTES = 16 << 20


def open_source(path: Path, options: TableOptions) -> Source:
    arrays: dict[str, StoredArray] = {}

    def note(name: str | bytes, node: h5py.HLObject) -> None:
        if isinstance(name, str) and isinstance(node, h5py.Dataset) and node.shape is not None:
            arrays[name] = StoredArray(node.shape, node.dtype, partial(_runs, path, name))

    with _open(path) as file:
        file.visititems(note)
        size = read_stamp(str(file.attrs.get("torchevdown", "")))
        stamped = size is not None
        for node in (file, file.get("events", file)):
            if size is None and "width" in node.attrs and "height" in node.attrs:
                size = checked_size([node.attrs["width"], node.attrs["height"]])
    return array_source("HDF5", arrays, options, size, stamped)


@contextmanager
def _open(path: Path) -> Iterator[h5py.File]:
    with (
        translating("is truncated, corrupt or not HDF5", *_H5PY_ERRORS),
        h5py.File(path, "r", rdcc_nbytes=_CHUNK_CACHE_BYTES) as file,
    ):
        yield file


def _runs(path: Path, name: str) -> Iterator[np.ndarray]:
    with _open(path) as file:
        _load_filters(file[name])
        dataset = file[name]
        if not dataset.shape:
            yield np.atleast_1d(dataset[()])
            return
        for start in range(0, len(dataset), BLOCK_EVENTS):
            yield dataset[start : start + BLOCK_EVENTS]


def _load_filters(dataset: h5py.Dataset) -> None:
    properties = dataset.id.get_create_plist()
    for index in range(properties.get_nfilters()):
        code, _, _, name = properties.get_filter(index)
        if not h5py.h5z.filter_avail(code):
            import hdf5plugin  # noqa: F401  # registers Blosc, which DSEC uses, and others

        if not h5py.h5z.filter_avail(code):
            raise EventFileError(
                f"needs the HDF5 filter {code} ({name.decode(errors='replace')}), "
                "which is not installed"
            )
