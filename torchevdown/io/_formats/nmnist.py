"""Five bytes an event, as in N-MNIST and N-Caltech101 (.bin) and in SLAYER (.bs2)."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from torchevdown.io._blocks import Block, Decoder, Findings, make_block
from torchevdown.io._errors import EventFileError
from torchevdown.io._formats.binary import Records
from torchevdown.io._formats.raw import likely_encoding
from torchevdown.io._options import Options

_RECORD = np.dtype([("x", "u1"), ("y", "u1"), ("high", "u1"), ("low", ">u2")])
_OVERFLOW_ROW = 240
_OVERFLOW_MICROSECONDS = 1 << 13


def open_decoder(path: Path, options: Options) -> Decoder:
    records = Records(path, 0, _RECORD)
    marks_overflows = (options.format or path.suffix.lower()[1:]) == "bin"

    def blocks(findings: Findings) -> Iterator[Block]:
        overflows, is_first = 0, True
        for run, progress in records.runs(findings):
            t = (run["high"] & 0x7F).astype(np.int64) << 16 | run["low"]
            if marks_overflows:
                is_marker = run["y"] == _OVERFLOW_ROW
                if overflows or is_marker.any():
                    t += (overflows + np.cumsum(is_marker)) * _OVERFLOW_MICROSECONDS
                    overflows += int(is_marker.sum())
                    run, t = run[~is_marker], t[~is_marker]
            if len(t):
                block = make_block(run["x"], run["y"], t, run["high"] >> 7, progress)
                # This format has no signature, and .bin is what people call any dump of bytes.
                if is_first and options.format is None and (findings.cut or not block.in_order):
                    _refuse_other_formats(path, t)
                is_first = False
                yield block
        if is_first and findings.cut:
            raise EventFileError("is truncated or corrupt: it holds no whole event")

    return Decoder("N-MNIST", None, blocks)


def _refuse_other_formats(path: Path, t: np.ndarray) -> None:
    if (t[1:] < t[:-1]).sum() >= len(t) // 10 and (remedy := likely_encoding(path)):
        raise EventFileError("is not N-MNIST's format, but looks like Prophesee's words", **remedy)
