"""HDF5, in DSEC's layout."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from torchevdown.io._blocks import Size
from torchevdown.io._formats.stamp import make_stamp

_COLUMN_TYPES = {"x": "u2", "y": "u2", "t": "i8", "p": "u1"}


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
