"""An HDF5 dataset that grows, compressed as another one is."""

import ctypes
import zlib
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import h5py
import numpy as np
from h5py import h5z

_BLOSC, _BITSHUFFLE = 32001, 32008
# Others lose precision, or are tuned to the values that they were chosen for.
_GENERAL_FILTERS = {
    h5z.FILTER_DEFLATE, h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32, h5z.FILTER_SZIP, h5z.FILTER_LZF,
    _BLOSC, _BITSHUFFLE, 307, 32004, 32015, 32026,  # The last are bzip2, LZ4, zstd and Blosc 2.
}  # fmt: skip
_BLOSC_CODECS = b"blosclz", b"lz4", b"lz4hc", b"snappy", b"zlib", b"zstd"
_BLOSC_DEFAULTS = 5, 1, 0  # level, shuffle, codec
_BLOSC_OVERHEAD = 16
_FEWEST_ROWS, _MOST_ROWS = 1 << 13, 1 << 18

Compressor = Callable[[np.ndarray], bytes | memoryview]


class Packing(NamedTuple):
    """Rows in a chunk, and the code, flags and options of each filter."""

    rows: int = _FEWEST_ROWS
    filters: tuple[tuple[int, int, tuple[int, ...]], ...] = ()

    @classmethod
    def of(cls, dataset: h5py.Dataset, axis: int = 0) -> Packing:
        properties, filters = dataset.id.get_create_plist(), []
        for index in range(properties.get_nfilters()):
            code, flags, options, _ = properties.get_filter(index)
            if not h5z.filter_avail(code):
                import hdf5plugin  # noqa: F401  # registers its filters

            if code in _GENERAL_FILTERS and h5z.filter_avail(code):
                # Bitshuffle puts three values of its own before the options it is given.
                filters.append((code, flags, options[3:] if code == _BITSHUFFLE else options))
        if not filters:
            return cls()
        return cls(min(max(dataset.chunks[axis], _FEWEST_ROWS), _MOST_ROWS), tuple(filters))

    def properties(self) -> h5py.h5p.PropDCID:
        properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        for code, flags, options in self.filters:
            properties.set_filter(code, flags, options)
        return properties


GZIP = Packing(filters=((h5z.FILTER_SHUFFLE, 1, ()), (h5z.FILTER_DEFLATE, 1, (1,))))


class Column:
    """Writes whole chunks. It compresses them itself where it can, since h5py holds one lock for
    all files while HDF5 does, and would stop the thread that reads the input."""

    def __init__(
        self,
        file: h5py.File,
        name: str,
        dtype: np.dtype,
        packing: Packing,
        row_shape: tuple[int, ...] = (),
        transposed: bool = False,
    ) -> None:
        self._order = slice(None, None, -1 if transposed else 1)
        self.dataset = file.create_dataset(
            name, (0, *row_shape)[self._order], dtype, maxshape=(None, *row_shape)[self._order],
            chunks=(packing.rows, *row_shape)[self._order], dcpl=packing.properties(),
            track_times=False,
        )  # fmt: skip
        self._compress = _compressor(packing)
        self._chunk = np.zeros((packing.rows, *row_shape), dtype)
        self._held = self._written = 0

    def __len__(self) -> int:
        return self._written + self._held

    def append(self, rows: np.ndarray) -> None:
        while len(rows):
            count = min(len(rows), len(self._chunk) - self._held)
            self._chunk[self._held : self._held + count] = rows[:count]
            self._held, rows = self._held + count, rows[count:]
            if self._held == len(self._chunk):
                self._write_chunk()

    def finish(self) -> None:
        if self._held:
            self._chunk[self._held :] = 0
            self._write_chunk()

    def _write_chunk(self) -> None:
        row_shape, order = self._chunk.shape[1:], self._order
        axes = range(self._chunk.ndim)[order]
        self.dataset.id.set_extent((len(self), *row_shape)[order])
        if self._compress is None:
            place = (slice(self._written, len(self)), ...)[order]
            self.dataset[place] = self._chunk[: self._held].transpose(axes)
        else:
            corner = (self._written, *[0] * len(row_shape))[order]
            chunk = np.ascontiguousarray(self._chunk.transpose(axes))
            self.dataset.id.write_direct_chunk(corner, self._compress(chunk))
        self._written, self._held = len(self), 0


def _compressor(packing: Packing) -> Compressor | None:
    """What does the work of these filters with the GIL released, if anything does."""
    match [(code, options) for code, _, options in packing.filters]:
        case []:
            return lambda chunk: chunk.view(np.uint8).ravel().data
        case [(h5z.FILTER_DEFLATE, (level,))]:
            return lambda chunk: zlib.compress(chunk.view(np.uint8).data, level)
        case [(h5z.FILTER_SHUFFLE, _), (h5z.FILTER_DEFLATE, (level,))]:
            return lambda chunk: zlib.compress(_shuffled(chunk), level)
        case [(code, options)] if code == _BLOSC and (compress := _blosc_function()):
            level, shuffle, codec = *options[4:7], *_BLOSC_DEFAULTS[len(options[4:7]) :]
            return partial(_with_blosc, compress, level, shuffle, codec)
    return None


def _shuffled(chunk: np.ndarray) -> bytes:
    return chunk.view(np.uint8).reshape(-1, chunk.itemsize).T.tobytes()


@cache
def _blosc_function() -> Callable[..., int] | None:
    """Blosc's stateless entry point, from the library that will read the chunks back."""
    import hdf5plugin

    try:
        library = ctypes.CDLL(hdf5plugin.get_config().registered_filters["blosc"])
        function = library.blosc_compress_ctx
    except KeyError, OSError, AttributeError:  # Another build of the filter, or it is hidden.
        return None
    whole, size, address = ctypes.c_int, ctypes.c_size_t, ctypes.c_void_p
    function.argtypes = (
        whole,
        whole,
        size,
        size,
        address,
        address,
        size,
        ctypes.c_char_p,
        size,
        whole,
    )
    return function


def _with_blosc(
    compress: Callable[..., int], level: int, shuffle: int, codec: int, chunk: np.ndarray
) -> memoryview:
    packed = np.empty(chunk.nbytes + _BLOSC_OVERHEAD, np.uint8)
    length = compress(
        level, shuffle, chunk.itemsize, chunk.nbytes, chunk.ctypes.data, packed.ctypes.data,
        len(packed), _BLOSC_CODECS[codec], 0, 1,
    )  # fmt: skip
    if length <= 0:
        raise OSError(f"Blosc could not compress a chunk (code {length})")
    return packed[:length].data
