"""HDF5: DSEC's layout is written, and it and its relatives are read."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from torchevdown.io.blocks import BLOCK_EVENTS, Size, Source
from torchevdown.io.errors import EventFileError, translating
from torchevdown.io.formats.arrays import StoredArray, array_source
from torchevdown.io.formats.stamp import make_stamp, read_stamp
from torchevdown.io.options import TableOptions, checked_size

_H5PY_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError)
_COLUMN_TYPES = {"x": "u2", "y": "u2", "t": "i8", "p": "u1"}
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


class _PatientFile(io.FileIO):
    """Keeps a failed write to be raised later: HDF5 crashes the process after it has seen one."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        with self._keeping_failure():
            while rest:
                rest = rest[super().write(rest) :]
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        with self._keeping_failure():
            super().truncate(size)
        return size or 0

    def raise_failure(self) -> None:
        if self.failure is not None:
            raise self.failure

    @contextmanager
    def _keeping_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = error


class FileSink:
    def __init__(self, path: Path, size: Size) -> None:
        self._bytes = _PatientFile(path, "w+")
        self._file = h5py.File(self._bytes, "w")
        self._file.attrs.update(torchevdown=make_stamp(size), width=size[0], height=size[1])
        self._file["t_offset"] = np.int64(0)
        self._columns = {
            name: self._file.create_dataset(
                f"events/{name}", (0,), dtype, maxshape=(None,), chunks=(1 << 13,)
            )
            for name, dtype in _COLUMN_TYPES.items()
        }

    def append(self, events: np.ndarray) -> None:
        for name, dataset in self._columns.items():
            start = len(dataset)
            dataset.resize((start + len(events),))
            dataset[start:] = events[name].astype(_COLUMN_TYPES[name])
            self._bytes.raise_failure()

    def finish(self) -> None:
        self._file.close()
        self._bytes.raise_failure()

    def close(self) -> None:
        with self._bytes:
            self._file.close()
