"""One module a format, imported only when a file needs it."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType

from torchevdown.io.blocks import Sink, Size, Source
from torchevdown.io.errors import EventFileError
from torchevdown.io.options import TableOptions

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
_WRITERS = {
    suffix: _READERS[suffix] for suffix in (".aedat4", ".raw", ".h5", ".hdf5", ".npy", ".csv")
}

READABLE_SUFFIXES = frozenset(_READERS)
WRITABLE_SUFFIXES = frozenset(_WRITERS)


def open_source(path: Path, options: TableOptions) -> Source:
    size = path.stat().st_size
    if not path.is_file():
        raise EventFileError("is not a plain file")
    module = _module(path, _READERS, "read")
    if not size:
        raise EventFileError("is empty")
    return module.open_source(path, options)


def sink_class(path: Path) -> Callable[[Path, Size], Sink]:
    return _module(path, _WRITERS, "written").FileSink


def _module(path: Path, modules: dict[str, str], verb: str) -> ModuleType:
    if path.suffix.lower() not in modules:
        raise EventFileError(
            f"the suffix {path.suffix!r} is not one that can be {verb}: {', '.join(modules)}"
        )
    return import_module(f"{__name__}.{modules[path.suffix.lower()]}")
