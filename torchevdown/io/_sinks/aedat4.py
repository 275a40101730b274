"""AEDAT 4, through eventcv."""

import struct
from pathlib import Path

import eventcv
import numpy as np

from torchevdown.io._blocks import EVENT_DTYPE, Size
from torchevdown.io._errors import EventFileError, translating
from torchevdown.io._formats.aedat4 import _NO_INDEX, _read_header
from torchevdown.io._formats.library import EVENTCV_ERRORS


class FileSink:
    def __init__(self, path: Path, size: Size) -> None:
        self._path, self._size = path, size
        self._sink = eventcv.EventSink(str(path), format="aedat4")

    def append(self, events: np.ndarray) -> None:
        if events["t"][0] < 0:
            raise EventFileError("AEDAT 4 cannot hold a negative time: use another format")
        rows = np.stack([events[name] for name in "xytp"], axis=1)
        with translating("cannot be written", *EVENTCV_ERRORS):
            self._sink.append(eventcv.from_numpy(rows, sensor_size=self._size, time_unit="us"))

    def finish(self) -> None:
        # eventcv gives an empty recording a 1x1 sensor, so write an event and cut it off again.
        is_empty = not self._sink.n_events
        if is_empty:
            self.append(np.zeros(1, EVENT_DTYPE))
        with translating("cannot be written", *EVENTCV_ERRORS):
            self._sink.finish()
        if is_empty:
            header = _read_header(self._path)
            with self._path.open("rb+") as file:
                file.truncate(header.end)
                file.seek(header.index_position_field)
                file.write(struct.pack("<q", _NO_INDEX))

    def close(self) -> None:
        self._sink.finish()
