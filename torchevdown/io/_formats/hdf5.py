"""HDF5, in the layouts of DSEC, Metavision, MVSEC and their relatives."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from torchevdown.io._blocks import BLOCK_EVENTS, Decoder
from torchevdown.io._errors import EventFileError, translating
from torchevdown.io._formats.arrays import StoredArray, find_table
from torchevdown.io._options import Options
from torchevdown.io._resources import limit_metadata_cache
from torchevdown.io._tables.rows import Table, table_decoder
from torchevdown.io._tables.stated import fact_named

_H5PY_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError, MemoryError)
_RUN_ROWS = 4 * BLOCK_EVENTS
_ECF_FILTER = 36559


def open_decoder(path: Path, options: Options) -> Decoder:
    return table_decoder(open_table(path, options, "HDF5"), options)


def open_table(path: Path, options: Options, format_name: str) -> Table:
    arrays: dict[str, StoredArray] = {}

    def note(name: str | bytes, node: h5py.HLObject) -> None:
        if isinstance(name, str) and isinstance(node, h5py.Dataset) and node.shape is not None:
            arrays[name] = StoredArray(node.shape, node.dtype, partial(_runs, path, name))

    def attributes(name: str) -> dict[str, Any]:
        attrs = file[f"/{name}"].attrs if f"/{name}" in file else {}
        return {key: attrs[key] for key in attrs if isinstance(key, str) and fact_named(key)}

    with _open(path) as file:
        file.visititems(note)
        stamp = str(file.attrs.get("torchevdown", ""))
        return find_table(format_name, arrays, options, stamp, attributes)


@contextmanager
def _open(path: Path) -> Iterator[h5py.File]:
    # Chunks are read whole and once, so a cache would only add a copy.
    with (
        translating("is truncated, corrupt or not HDF5", *_H5PY_ERRORS),
        h5py.File(path, "r", rdcc_nbytes=0) as file,
    ):
        yield file


def _runs(path: Path, name: str, axis: int) -> Iterator[np.ndarray]:
    with _open(path) as file:
        limit_metadata_cache(file)
        _load_filters(file[name])
        dataset = file[name]
        if not dataset.shape:
            yield np.atleast_1d(dataset[()])
            return
        if dataset.attrs.get("MATLAB_class") == b"char":
            yield np.array([dataset[()].astype("<u2").tobytes().decode("utf-16-le")])
            return
        chunk = dataset.chunks[axis] if dataset.chunks else 1
        step = math.ceil(_RUN_ROWS / chunk) * chunk
        for start in range(0, dataset.shape[axis], step):
            yield dataset[(slice(None),) * axis + (slice(start, start + step),)]


def _load_filters(dataset: h5py.Dataset) -> None:
    properties = dataset.id.get_create_plist()
    for index in range(properties.get_nfilters()):
        code, _, _, name = properties.get_filter(index)
        if not h5py.h5z.filter_avail(code):
            import hdf5plugin  # noqa: F401  # registers Blosc, which DSEC uses, and others

        if h5py.h5z.filter_avail(code):
            continue
        if code == _ECF_FILTER:
            raise EventFileError(
                "is compressed with Prophesee's ECF codec, which is not installed: read the RAW "
                "file that it was made from, convert it with metavision_file_to_dat, or build "
                "github.com/prophesee-ai/hdf5_ecf and set HDF5_PLUGIN_PATH to the plugin's folder"
            )
        raise EventFileError(
            f"needs the HDF5 filter {code} ({name.decode(errors='replace')}), which is not "
            "installed: install it, and set HDF5_PLUGIN_PATH to its folder"
        )
