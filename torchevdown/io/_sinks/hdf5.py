"""HDF5, in the layout of the input if that is HDF5, and otherwise in DSEC's."""

import io
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from torchevdown.io._blocks import Size
from torchevdown.io._formats.stamp import make_stamp
from torchevdown.io._resources import limit_metadata_cache
from torchevdown.io._sinks.hdf5_column import GZIP, Column, Packing
from torchevdown.io._sinks.layout import Coding, Table, Template
from torchevdown.io._tables.stated import fact_named

_COLUMN_TYPES = {"x": "u2", "y": "u2", "t": "i8", "p": "u1"}
_INDEX_NAME = "ms_to_idx"
# 4.7 hours. Times that count from a date would need an index of terabytes.
_LONGEST_INDEX = 1 << 24
_SIZE_FACTS = "width", "height", "size", "shape"
_A_SIZE = re.compile(r"\d\s*[x,]\s*\d|width|height|^\d+$", re.IGNORECASE)


class FileSink:
    def __init__(self, path: Path, size: Size, template: Template | None) -> None:
        self._size = size
        self._bytes = _PatientFile(path, "w+")
        self._file = h5py.File(self._bytes, "w")
        limit_metadata_cache(self._file)
        self._columns: list[Column] = []
        self._index: _MillisecondIndex | None = None
        self._encode: Callable[[np.ndarray], Sequence[np.ndarray]]
        try:
            if template is None:
                stamp = self._lay_out_as_dsec()
            else:
                with h5py.File(template.path, "r") as source:
                    stamp = self._lay_out_like(source, template)
            self._state_size(stamp)
        except BaseException:
            self.close()
            raise

    def append(self, events: np.ndarray) -> None:
        if self._index is not None and not self._index.append(events["t"]):
            del self._file[self._index.column.dataset.name]
            self._index = None
        for column, values in zip(self._columns, self._encode(events), strict=True):
            column.append(values)
            self._bytes.raise_failure()

    def finish(self) -> None:
        for column in self._columns:
            column.finish()
        if self._index is not None:
            self._index.finish()
        self._file.close()
        self._bytes.raise_failure()

    def close(self) -> None:
        with self._bytes:
            self._file.close()

    def _lay_out_as_dsec(self) -> str:
        for name, dtype in _COLUMN_TYPES.items():
            self._columns.append(Column(self._file, f"events/{name}", np.dtype(dtype), Packing()))
        self._encode = lambda events: [events[name] for name in _COLUMN_TYPES]
        self._file["t_offset"] = np.int64(0)
        self._index = _MillisecondIndex(Column(self._file, _INDEX_NAME, np.dtype("u8"), GZIP))
        return make_stamp(self._size)

    def _lay_out_like(self, source: h5py.File, template: Template) -> str:
        storage = template.storage
        datasets = [source[name] for name in storage.arrays]
        if len(datasets) == 1:
            width = datasets[0].shape[0 if storage.transposed else -1]
            table = Table(template, datasets[0].dtype, width, self._size)
            types, row_shape, stamp = [table.dtype], table.row_shape, table.stamp
            self._encode = lambda events: [table.rows(events)]
        else:
            coding = Coding(template, [dataset.dtype for dataset in datasets], self._size)
            types, row_shape, stamp = coding.types, (), coding.stamp()
            self._encode = coding.columns
        for name, dataset, dtype in zip(storage.arrays, datasets, types, strict=True):
            packing = Packing.of(dataset, axis=int(storage.transposed))
            self._columns.append(
                Column(self._file, name, dtype, packing, row_shape, storage.transposed)
            )
        places = list(dict.fromkeys(place for name in storage.arrays for place in _way_up(name)))
        for place in places:
            index = source.get(posixpath.join(place, _INDEX_NAME))
            if self._index is None and isinstance(index, h5py.Dataset) and index.ndim == 1:
                column = Column(self._file, index.name, index.dtype, Packing.of(index))
                self._index = _MillisecondIndex(column, storage.time_offset, len(index))
        if storage.offset_name is not None:
            self._file[storage.offset_name] = source[storage.offset_name][()]
            places.append(storage.offset_name)
        for place in places:
            _carry_description(source[place], self._file[place], self._size)
        facts = {fact_named(name) for place in places for name in self._file[place].attrs}
        if storage.time_offset and storage.offset_name is None and "offset" not in facts:
            self._file.attrs["t_offset_us"] = storage.time_offset
        return stamp

    def _state_size(self, stamp: str) -> None:
        sides = {"width": self._size[0], "height": self._size[1]}
        self._file.attrs.update(torchevdown=stamp, **sides)
        # RVT looks here, and takes the full sensor if it finds nothing.
        if not isinstance(self._file.get("events"), h5py.Dataset):
            group = self._file.require_group("events")
            group.update({name: np.int64(sides[name]) for name in sides if name not in group})


def write_arrays(path: Path, arrays: Sequence[tuple[h5py.Dataset, np.ndarray]]) -> None:
    """A file of whole arrays, each with the name, type and compression of a dataset."""
    with _PatientFile(path, "w+") as raw:
        with h5py.File(raw, "w") as file:
            for model, array in arrays:
                packing = Packing.of(model)
                file.create_dataset(
                    model.name, data=array, dtype=model.dtype, track_times=False,
                    chunks=array.shape if packing.filters else None, dcpl=packing.properties(),
                )  # fmt: skip
        raw.raise_failure()


class _MillisecondIndex:
    """DSEC's ``ms_to_idx``: how many events come before each millisecond.

    It is no shorter than the input's, so that each window that the input had can be asked for.
    """

    def __init__(self, column: Column, offset: int = 0, least_length: int = 0) -> None:
        self.column = column
        self._offset, self._least_length = offset, least_length
        self._events = 0

    def append(self, times: np.ndarray) -> bool:
        """False if no index can hold these times."""
        stop = (int(times[-1]) - self._offset) // 1000 + 1
        if stop > max(_LONGEST_INDEX, 2 * self._least_length):
            return False
        times = np.ascontiguousarray(times)
        for start in range(len(self.column), stop, 1 << 16):
            edges = np.arange(start, min(start + (1 << 16), stop)) * 1000 + self._offset
            self.column.append(self._events + times.searchsorted(edges))
        self._events += len(times)
        return True

    def finish(self) -> None:
        missing = max(self._least_length - len(self.column), 0)
        self.column.append(np.broadcast_to(self._events, missing))
        self.column.finish()


def _way_up(name: str) -> Iterator[str]:
    """A path in the file, then each group that holds it."""
    while name := name.strip("/"):
        yield name
        name = posixpath.dirname(name)
    yield "/"


def _carry_description(source: h5py.HLObject, copy: h5py.HLObject, size: Size) -> None:
    """Restate sizes, and keep units and text. Any other number could count events or pixels."""
    for name in filter(lambda name: isinstance(name, str), source.attrs):
        value, fact = source.attrs[name], fact_named(name)
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        if fact in _SIZE_FACTS:
            copy.attrs[name] = _restated(fact, value, size)
        elif fact not in (None, "remark") or (isinstance(text, str) and not _A_SIZE.search(text)):
            copy.attrs[name] = value
    if isinstance(source, h5py.Group) and isinstance(copy, h5py.Group):
        for name in filter(lambda name: isinstance(name, str) and name not in copy, source):
            node = source.get(name) if (fact := fact_named(name)) in _SIZE_FACTS else None
            if isinstance(node, h5py.Dataset) and node.size in (1, 2, 3):
                copy[name] = _restated(fact, node[()], size)


def _restated(fact: str | None, old: Any, size: Size) -> Any:
    """A side, or both, in the form and the order that ``old`` has."""
    sides = {"width": size[:1], "height": size[1:]}.get(str(fact), size)
    if isinstance(old, str | bytes):
        text = "x".join(map(str, sides))
        return text if isinstance(old, str) else np.bytes_(text)
    new = np.array(old)
    if new.dtype.kind not in "iuf" or new.size < len(sides):
        return np.squeeze(sides)
    # No sensor is taller than it is wide, and a frame's shape has the height first.
    first, second = new.flat[0], new.flat[len(sides) - 1]
    is_turned = first < second or (first == second and fact == "shape")
    new.flat[: len(sides)] = sides[::-1] if is_turned else sides
    return new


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
