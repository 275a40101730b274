"""`torchevdown info FILE ...`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from torchevdown.cli import _flags as flags
from torchevdown.cli._messages import USER_ERRORS, note, one_line, size_text

if TYPE_CHECKING:
    from torchevdown.io import Reader

QUICK_BYTES = 8 << 20
# In microseconds: that of --max-rate.
PEAK_WINDOW = 10_000
_SIZE_SOURCES = {
    "header": "from the header",
    "caller": "from --sensor-size",
    "extent": "the events' extent; the file states none",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE")
    parser.add_argument(
        "--scan", action="store_true",
        help=f"count and check the events of a file over {QUICK_BYTES >> 20} MiB too",
    )  # fmt: skip
    flags.add_reader_options(parser)


def run(arguments: argparse.Namespace) -> int:
    status = 0
    for path in arguments.files:
        try:
            facts = list(_facts(flags.open_reader(path, arguments), arguments.scan))
            print(path, *(f"  {name:<10}{value}" for name, value in facts), sep="\n")
        except USER_ERRORS as error:
            note(f"torchevdown: {one_line(error)}")
            status = 1
    return status


def _facts(reader: Reader, scan: bool) -> Iterator[tuple[str, str]]:
    files = reader.path.iterdir() if reader.path.is_dir() else [reader.path]  # a ROS 2 bag
    length = sum(path.stat().st_size for path in files)
    scan = scan or length <= QUICK_BYTES
    # Before the size, which the same pass then gives.
    of_events = list(_event_facts(reader)) if scan else [("events", "not counted; pass --scan")]
    yield "format", f"{reader.format}, {length:,} bytes"
    if reader.size_source == "extent" and len(of_events) == 1:
        yield "sensor", "not stated"
    else:
        yield "sensor", f"{size_text(reader.sensor_size)} ({_SIZE_SOURCES[reader.size_source]})"
    yield from of_events
    if reader.extras:
        yield "also", ", ".join(reader.extras)
    # The last note repeats the extras.
    notes = reader.notes_for_command_line
    yield from (("note", text) for text in notes[: len(notes) - bool(reader.extras)])


def _event_facts(reader: Reader) -> Iterator[tuple[str, str]]:
    import numpy as np

    count = on = first = last = peak = 0
    recent = np.empty(0, np.int64)
    for chunk in reader:
        times = np.append(recent, chunk["t"])
        starts = times.searchsorted(chunk["t"] - PEAK_WINDOW, "right")
        peak = max(peak, int((np.arange(len(recent), len(times)) - starts).max()) + 1)
        recent = times[starts[-1] :]
        first, last = first if count else int(chunk["t"][0]), int(chunk["t"][-1])
        count, on = count + len(chunk), on + int(chunk["p"].sum())
    yield "events", f"{count:,} ({on:,} ON, {count - on:,} OFF)"
    if count:
        yield "span", f"{last - first:,} us, from t = {first:,}"
    if last > first:
        yield "rate", f"{count / (last - first) * 1e6:,.0f} events/s"
    if last - first >= PEAK_WINDOW:
        yield "peak", f"{peak / PEAK_WINDOW * 1e6:,.0f} events/s over the busiest 10 ms"
