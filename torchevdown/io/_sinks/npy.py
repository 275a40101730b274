"""NumPy's .npy."""

from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from torchevdown.io._blocks import EVENT_DTYPE, Size
from torchevdown.io._formats.stamp import make_stamp


class FileSink:
    """A structured array, then the stamp, which ``numpy.load`` does not look at."""

    def __init__(self, path: Path, size: Size) -> None:
        self._size = size
        self._count = 0
        self._file = path.open("wb")
        self._write_header()

    def _write_header(self) -> None:
        # NumPy pads the header so that its length does not depend on the count.
        header = {"descr": EVENT_DTYPE.descr, "fortran_order": False, "shape": (self._count,)}
        npy_format.write_array_header_1_0(self._file, header)

    def append(self, events: np.ndarray) -> None:
        self._file.write(events.view(np.uint8).data)
        self._count += len(events)

    def finish(self) -> None:
        self._file.write(make_stamp(self._size).encode())
        self._file.seek(0)
        self._write_header()

    def close(self) -> None:
        self._file.close()
