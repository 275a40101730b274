"""Files and live streams: `python -m benchmarks.files [PART ...]`.

The parts are `live` and `memory`. The last writes about 1 GB and deletes it.
`benchmarks.conversion` has the speed of files.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import inputs
from benchmarks.conversion import downscale
from benchmarks.inputs import HD_SIZE
from benchmarks.timing import print_machine, print_table
from torchevdown import presets
from torchevdown.errors import CannotStream
from torchevdown.io import Writer, write

LIVE_RATE, PUSH_MICROSECONDS = 10_000_000, 1000


def streaming_methods() -> Iterator[tuple[str, Any]]:
    for name in presets.method_names():
        down = presets.build_method(presets.method_settings(name), HD_SIZE)
        try:
            down.stream()
        except CannotStream:
            continue
        yield name, down


def at_live_rate(events: np.ndarray) -> np.ndarray:
    faster = events.copy()
    faster["t"] = events["t"] * (len(events) / LIVE_RATE * 1e6 / events["t"][-1])
    return faster


def push_times(down: Any, chunks: list[np.ndarray]) -> np.ndarray:
    stream, instants = down.stream(), [time.perf_counter()]
    for chunk in chunks:
        stream.push(chunk)
        instants.append(time.perf_counter())
    return np.diff(instants) * 1e6


def live(events: np.ndarray) -> None:
    ends = np.arange(PUSH_MICROSECONDS, events["t"][-1], PUSH_MICROSECONDS)
    chunks = np.split(events, np.searchsorted(events["t"], ends))
    rows = []
    for name, down in streaming_methods():
        times = min((push_times(down, chunks) for _ in range(3)), key=np.sum)
        percentiles = (f"{value:.0f}" for value in np.percentile(times, (50, 99)))
        rows.append([f"`{name}`", *percentiles, f"{events['t'][-1] / times.sum():.1f}"])
    header = "method", "median (us)", "99th percentile (us)", "times real time"
    print_table("1 ms pushes of 10 million events/s at 1280x720, on one core", header, rows)


def memory(events: np.ndarray, folder: Path, suffix: str) -> None:
    tiny, huge, output = (folder / f"{name}{suffix}" for name in ("tiny", "huge", "memory"))
    write(tiny, events[:1000], HD_SIZE)
    with Writer(huge, HD_SIZE) as writer:
        later = events.copy()
        for _ in range(10):
            writer.write(later)
            later["t"] += events["t"][-1] + 1

    def peak(source: Path, *flags: str) -> float:
        megabytes = downscale(source, output, *flags)
        output.unlink()
        return megabytes

    idle = peak(tiny, "--method=none")
    rows = ([f"`{n}`", f"{peak(huge, f'--method={n}') - idle:.0f}"] for n, _ in streaming_methods())
    title = f"{10 * len(events):,} events in {suffix}, above an idle process of {idle:.0f} MB"
    print_table(title, ("method", "peak MB"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["live", "memory"])
    parser.add_argument("--events", type=int, default=10_000_000, help="memory takes ten times it")
    parser.add_argument("--suffix", default=".raw", help="of the files for memory")
    arguments = parser.parse_args()
    print_machine()
    events = at_live_rate(inputs.tiled_gestures(arguments.events))
    with tempfile.TemporaryDirectory() as name:
        parts = {
            "live": partial(live, events),
            "memory": partial(memory, events, Path(name), arguments.suffix),
        }
        for part in arguments.parts:
            parts[part]()


if __name__ == "__main__":
    main()
