"""One module a format, imported only when a file needs it."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from torchevdown.io._blocks import Source
from torchevdown.io._errors import EventFileError
from torchevdown.io._options import TableOptions

_READERS = {
    ".aedat": "aedat",
    ".aedat4": "aedat4",
    ".raw": "raw",
    ".dat": "dat",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".bin": "nmnist",
    ".bs2": "nmnist",
    ".npy": "npy",
    ".npz": "npz",
    ".csv": "text",
    ".tsv": "text",
    ".txt": "text",
}

READABLE_SUFFIXES = frozenset(_READERS)


def open_source(path: Path, options: TableOptions) -> Source:
    size = path.stat().st_size
    if not path.is_file():
        raise EventFileError("is not a plain file")
    module = _module(path)
    if not size:
        raise EventFileError("is empty")
    return module.open_source(path, options)


def _module(path: Path) -> ModuleType:
    if path.suffix.lower() not in _READERS:
        raise EventFileError(
            f"the suffix {path.suffix!r} is not one that can be read: {', '.join(_READERS)}"
        )
    return import_module(f"{__name__}.{_READERS[path.suffix.lower()]}")
