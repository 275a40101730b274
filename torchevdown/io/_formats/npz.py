"""NumPy's .npz: a zip of .npy files."""

import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

from torchevdown.io._blocks import Source
from torchevdown.io._errors import translating
from torchevdown.io._formats.arrays import array_source
from torchevdown.io._formats.npy import open_array
from torchevdown.io._options import TableOptions


def open_source(path: Path, options: TableOptions) -> Source:
    with _zip_errors(), ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
    arrays = {
        name.removesuffix(".npy"): open_array(partial(_open_member, path, name))[0]
        for name in names
    }
    return array_source("npz", arrays, options)


def _zip_errors() -> AbstractContextManager[None]:
    return translating("is truncated or corrupt", BadZipFile, zlib.error, EOFError, RuntimeError)


@contextmanager
def _open_member(path: Path, name: str) -> Iterator[IO[bytes]]:
    with _zip_errors(), ZipFile(path) as archive, archive.open(name) as member:
        yield member
