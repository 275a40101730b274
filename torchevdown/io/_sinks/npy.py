"""NumPy's .npy: an array, then the stamp, which ``numpy.load`` does not look at."""

from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from torchevdown.io._blocks import EVENT_DTYPE, Size
from torchevdown.io._formats.npy import open_array
from torchevdown.io._formats.stamp import make_stamp
from torchevdown.io._sinks.layout import Table, Template


class FileSink:
    def __init__(self, path: Path, size: Size, template: Template | None) -> None:
        self._table: Table | None = None
        self._stamp = make_stamp(size)
        self._is_transposed = template is not None and template.storage.transposed
        if template is not None:
            array, _ = open_array(lambda: template.path.open("rb"))
            width = array.shape[0 if self._is_transposed else -1]
            self._table = Table(template, array.dtype, width, size)
            self._stamp = self._table.stamp
        self._count = 0
        self._file = path.open("wb")
        self._write_header()

    def _write_header(self) -> None:
        table = self._table
        shape = (self._count, *(table.row_shape if table else ()))
        # In Fortran's order, a [4, N] array has the bytes of an [N, 4] one.
        header = {
            "descr": npy_format.dtype_to_descr(table.dtype if table else EVENT_DTYPE),
            "fortran_order": self._is_transposed,
            "shape": shape[::-1] if self._is_transposed else shape,
        }
        # NumPy pads the header so that its length does not depend on the count.
        npy_format.write_array_header_1_0(self._file, header)

    def append(self, events: np.ndarray) -> None:
        rows = self._table.rows(events) if self._table else events
        self._file.write(rows.view(np.uint8).data)
        self._count += len(events)

    def finish(self) -> None:
        self._file.write(self._stamp.encode())
        self._file.seek(0)
        self._write_header()

    def close(self) -> None:
        self._file.close()
