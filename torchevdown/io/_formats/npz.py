"""NumPy's .npz: a zip of .npy files."""

import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

from torchevdown.io._blocks import Decoder
from torchevdown.io._errors import EventFileError, translating
from torchevdown.io._formats.arrays import find_table
from torchevdown.io._formats.npy import open_array
from torchevdown.io._options import Options
from torchevdown.io._tables.rows import table_decoder
from torchevdown.io._tables.stated import fact_named


def open_decoder(path: Path, options: Options) -> Decoder:
    with _zip_errors(), ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    arrays = {}
    for member in members:
        name = member.filename.removesuffix(".npy")
        array, end = open_array(partial(_open_member, path, member.filename), member.file_size)
        if end != member.file_size and not array.dtype.hasobject:
            raise EventFileError(f"is corrupt: {name} is not as long as its header says")
        if not (array.dtype.hasobject and fact_named(name)):  # Pickled notes stay unopened.
            arrays[name] = array
    return table_decoder(find_table("npz", arrays, options), options)


def _zip_errors() -> AbstractContextManager[None]:
    errors = BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError, KeyError
    return translating("is truncated or corrupt", *errors)


@contextmanager
def _open_member(path: Path, name: str) -> Iterator[IO[bytes]]:
    with _zip_errors(), ZipFile(path) as archive, archive.open(name) as member:
        yield member
