"""CSV."""

from pathlib import Path

import numpy as np

from torchevdown.io._blocks import Size
from torchevdown.io._formats.stamp import make_stamp


class FileSink:
    def __init__(self, path: Path, size: Size, template: object) -> None:
        self._file = path.open("w", encoding="utf-8", newline="")
        self._file.write(f"# {make_stamp(size)}\nx,y,t,p\n")

    def append(self, events: np.ndarray) -> None:
        values = np.stack([events[name] for name in "xytp"], axis=1).ravel().tolist()
        self._file.write("%d,%d,%d,%d\n" * len(events) % tuple(values))

    def finish(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()
