"""Five bytes an event, as in N-MNIST and N-Caltech101 (.bin) and in SLAYER (.bs2)."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from torchevdown.io._blocks import Block, Source, make_block
from torchevdown.io._formats.binary import Records
from torchevdown.io._options import TableOptions

_RECORD = np.dtype([("x", "u1"), ("y", "u1"), ("high", "u1"), ("low", ">u2")])
_OVERFLOW_ROW = 240
_OVERFLOW_MICROSECONDS = 1 << 13


def open_source(path: Path, options: TableOptions) -> Source:
    records = Records(path, 0, _RECORD)
    marks_overflows = path.suffix.lower() == ".bin"

    def blocks() -> Iterator[Block]:
        overflows = 0
        for run, progress in records:
            t = (run["high"] & 0x7F).astype(np.int64) << 16 | run["low"]
            if marks_overflows:
                is_marker = run["y"] == _OVERFLOW_ROW
                t += (overflows + np.cumsum(is_marker)) * _OVERFLOW_MICROSECONDS
                overflows += int(is_marker.sum())
                run, t = run[~is_marker], t[~is_marker]
            yield make_block(run["x"], run["y"], t, run["high"] >> 7, progress)

    return Source("N-MNIST", None, blocks)
