"""One module for each format that can be written, imported only when a file needs it."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Protocol

import numpy as np

from torchevdown.io._blocks import Size
from torchevdown.io._errors import EventFileError
from torchevdown.io._sinks.layout import Template

_MODULES = {
    ".aedat4": "aedat4",
    ".raw": "raw",
    ".dat": "dat",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".npy": "npy",
    ".csv": "text",
}

WRITABLE_SUFFIXES = frozenset(_MODULES)


class Sink(Protocol):
    """Encodes non-empty arrays of ``EVENT_DTYPE`` that the writer has checked."""

    def append(self, events: np.ndarray) -> None: ...

    def finish(self) -> None:
        """Complete the file."""

    def close(self) -> None:
        """Release the file, complete or not."""


SinkClass = Callable[[Path, Size, Template | None], Sink]


@cache
def sink_class(suffix: str) -> SinkClass:
    if suffix.lower() not in _MODULES:
        raise EventFileError(
            f"the suffix {suffix!r} is not one that can be written: {', '.join(_MODULES)}"
        )
    return import_module(f"{__name__}.{_MODULES[suffix.lower()]}").FileSink


def is_same_format(suffix: str, other: str) -> bool:
    return _MODULES.get(suffix.lower(), suffix) == _MODULES.get(other.lower())
