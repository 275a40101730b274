"""One module for each format that can be written, imported only when a file needs it."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Protocol

import numpy as np

from torchevdown.io._blocks import Size
from torchevdown.io._errors import EventFileError

_MODULES = {
    ".aedat4": "aedat4",
    ".raw": "raw",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".npy": "npy",
    ".csv": "text",
}

WRITABLE_SUFFIXES = frozenset(_MODULES)


class Sink(Protocol):
    """Encodes events that the writer has checked and found in order."""

    def append(self, events: np.ndarray) -> None: ...

    def finish(self) -> None:
        """Complete the file."""

    def close(self) -> None:
        """Release the file, complete or not."""


def sink_class(path: Path) -> Callable[[Path, Size], Sink]:
    if path.suffix.lower() not in _MODULES:
        raise EventFileError(
            f"the suffix {path.suffix!r} is not one that can be written: {', '.join(_MODULES)}"
        )
    return import_module(f"{__name__}.{_MODULES[path.suffix.lower()]}").FileSink
