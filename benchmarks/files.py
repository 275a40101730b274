"""Files and live streams: `python -m benchmarks.files [PART ...]`.

The parts are `speed`, `live`, `start` and `memory`. The last writes about 1 GB and deletes it.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import eventcv
import numpy as np
import torch

from benchmarks import inputs
from benchmarks.inputs import HD_SIZE
from benchmarks.timing import best_times, print_machine, print_table
from torchevdown import EventCount, LIFPool, presets
from torchevdown.io import Writer, downscale_file, write

LIVE_RATE, PUSH_MICROSECONDS = 10_000_000, 1000
ROUNDS = 5
# VmHWM, because a child's ru_maxrss starts from its parent's.
PEAK_MEMORY = """
import re, sys
from torchevdown.cli import main
if main(sys.argv[1:]):
    sys.exit(1)
print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""


def streaming_methods() -> Iterator[tuple[str, Any]]:
    for name in presets.method_names():
        down = presets.build_downscaler(presets.method_settings(name), HD_SIZE)
        try:
            down.stream()
        except ValueError:
            continue
        yield name, down


def at_live_rate(events: np.ndarray) -> np.ndarray:
    faster = events.copy()
    faster["t"] = events["t"] * (len(events) / LIVE_RATE * 1e6 / events["t"][-1])
    return faster


def sample_files(events: np.ndarray, folder: Path) -> dict[str, Path]:
    names = {"EVT2": "evt2.raw", "EVT3": "evt3.raw", "AEDAT 4": "a.aedat4", "HDF5": "a.h5"}
    paths = {label: folder / name for label, name in names.items()}
    for label in paths.keys() - {"EVT3"}:
        write(paths[label], events, HD_SIZE)
    rows = np.stack([events[name] for name in "xytp"], axis=1)
    sink = eventcv.EventSink(str(paths["EVT3"]), format="evt3")
    sink.append(eventcv.from_numpy(rows, sensor_size=HD_SIZE[:2], time_unit="us"))
    sink.finish()
    return paths


def speed(events: np.ndarray, folder: Path) -> None:
    methods = {
        "`EventCount`": EventCount(HD_SIZE, 4),
        "`LIFPool(dt=1000)`": LIFPool(HD_SIZE, 4, dt=1000),
    }
    rows = []
    for label, path in sample_files(events, folder).items():
        convert = partial(downscale_file, path, path.with_stem("small"), overwrite=True)
        decode = partial(eventcv.load, str(path), sensor_size=HD_SIZE[:2], time_unit="us")
        jobs = {name: partial(convert, down) for name, down in methods.items()}
        # Ours go first, so that eventcv starts with one thread, as it does for them.
        times = best_times({**jobs, "decode": decode}, ROUNDS)
        rates = {name: len(events) / seconds / 1e6 for name, seconds in times.items()}
        ratios = (f"{times[name] / times['decode']:.2f} ({rates[name]:.0f})" for name in methods)
        rows.append([label, f"({rates['decode']:.0f})", *ratios])
    title = "File to file on one core, over eventcv's decoding alone (million events/s)"
    print_table(title, ("format", "eventcv", *methods), rows)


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


def start(events: np.ndarray, folder: Path) -> None:
    small, large = folder / "start-small.aedat4", folder / "start-large.raw"
    write(small, events[:500_000], HD_SIZE)
    write(large, events, HD_SIZE)
    commands: dict[str, list[str | Path]] = {
        "`--help`": ["--help"],
        "`info`, 500,000 events": ["info", small],
        "`info`, a large file's header": ["info", large],
        "`downscale`, 500,000 events": ["downscale", small, folder / "start.npy", "--force"],
    }
    jobs = {
        name: partial(subprocess.check_output, [sys.executable, "-m", "torchevdown", *words])
        for name, words in commands.items()
    }
    rows = [[name, f"{seconds:.2f}"] for name, seconds in best_times(jobs, ROUNDS).items()]
    print_table("From the shell to the answer", ("command", "seconds"), rows)


def memory(events: np.ndarray, folder: Path, suffix: str) -> None:
    tiny, huge, output = (folder / f"{name}{suffix}" for name in ("tiny", "huge", "memory"))
    write(tiny, events[:1000], HD_SIZE)
    with Writer(huge, HD_SIZE) as writer:
        later = events.copy()
        for _ in range(10):
            writer.write(later)
            later["t"] += events["t"][-1] + 1

    def peak(source: Path, *flags: str) -> float:
        command = sys.executable, "-c", PEAK_MEMORY, "downscale", str(source), str(output), *flags
        kibibytes = int(subprocess.check_output(command, stderr=subprocess.DEVNULL).split()[-1])
        output.unlink()
        return kibibytes * 1024 / 1e6

    idle = peak(tiny, "--method=none")
    rows = ([f"`{n}`", f"{peak(huge, f'--method={n}') - idle:.0f}"] for n, _ in streaming_methods())
    title = f"{10 * len(events):,} events in {suffix}, above an idle process of {idle:.0f} MB"
    print_table(title, ("method", "peak MB"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["speed", "live", "start", "memory"])
    parser.add_argument("--events", type=int, default=10_000_000, help="memory takes ten times it")
    parser.add_argument("--suffix", default=".raw", help="of the files for memory")
    arguments = parser.parse_args()
    print_machine()
    torch.set_num_threads(1)
    events = at_live_rate(inputs.tiled_gestures(arguments.events))
    with tempfile.TemporaryDirectory() as name:
        parts = {
            "speed": partial(speed, events, Path(name)),
            "live": partial(live, events),
            "start": partial(start, events, Path(name)),
            "memory": partial(memory, events, Path(name), arguments.suffix),
        }
        for part in arguments.parts:
            parts[part]()


if __name__ == "__main__":
    main()
