"""Converting files and folders: `python -m benchmarks.conversion [PART ...]`.

| part | compares |
|---|---|
| `dsec` | the whole command that halves a file in DSEC's layout, with h5py reading that file |
| `start` | the whole command on 500,000 events of RAW, with `import torch` |
| `folder` | the whole command on a folder of small files, with another checkout's if one is named |
| `formats` | `downscale_file` in each format, with the fastest installed decoder alone |

It writes under 1 GB to a temporary folder. Peak memory is read from Linux's /proc.
"""

import argparse
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from benchmarks import inputs
from benchmarks.inputs import HD_SIZE
from benchmarks.timing import best_times, print_machine, print_table
from tests.layouts import write_dsec
from tests.recordings import DATA
from torchevdown.io import EVENT_DTYPE, downscale_file, write
from torchevdown.methods import AdaptivePool, EventCount

DSEC_SIZE = (640, 480)
# VmHWM, because a child's ru_maxrss starts from its parent's.
_MEASURED = """
import re, sys
from torchevdown.cli import main
if main():
    sys.exit(1)
print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""


def downscale(*words: object, checkout: Path | None = None) -> float:
    """Run the command in a new process, and give that process's peak memory in MB."""
    root = checkout or Path(__file__).parents[1]
    command = sys.executable, "-c", _MEASURED, "downscale", *map(str, words)
    environment = os.environ | {"PYTHONPATH": str(root)}
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return int(done.stdout.split()[-1]) * 1024 / 1e6


def dsec_chunks(count: int) -> Iterator[np.ndarray]:
    """Gestures side by side on a 640x480 sensor, played over until there are enough events."""
    events = inputs.tiled_gestures(min(3 * count, 10_000_000))
    events = events[(events["x"] < DSEC_SIZE[0]) & (events["y"] < DSEC_SIZE[1])]
    period = events["t"][-1] + 1
    for start in range(0, count, len(events)):
        yield events[: count - start]
        events["t"] += period


def dsec(arguments: argparse.Namespace, folder: Path) -> None:
    source, output = folder / "events.h5", folder / "half.h5"
    write_dsec(source, dsec_chunks(arguments.dsec_events))

    def read_arrays() -> None:
        with h5py.File(source) as file:
            for name in "xytp":
                file["events"][name][()]

    def halve(method: str) -> float:
        flags = "--factor=2", "--sensor-size=640x480", f"--method={method}", "--force"
        return downscale(source, output, *flags)

    jobs = {method: partial(halve, method) for method in ("event_count", "adaptive")}
    facts = {
        name: (job(), output.stat().st_size / source.stat().st_size) for name, job in jobs.items()
    }
    times = best_times({**jobs, "h5py": read_arrays}, arguments.rounds)
    rows = [
        [
            f"`{name}`",
            f"{times[name]:.2f}",
            f"{times[name] / times['h5py']:.2f}",
            f"{peak:.0f}",
            f"{share:.0%}",
        ]
        for name, (peak, share) in facts.items()
    ]
    title = (
        f"Halving {arguments.dsec_events:,} events in DSEC's layout "
        f"({source.stat().st_size / 1e6:.0f} MB), which h5py reads in {times['h5py']:.2f} s"
    )
    print_table(title, ("method", "seconds", "over h5py", "peak MB", "output's size"), rows)


def start(arguments: argparse.Namespace, folder: Path) -> None:
    words = DATA / "formats/sparklers_evt2.raw", folder / "start.raw", "--force"
    python = partial(subprocess.run, check=True, capture_output=True)
    jobs: dict[str, Callable[[], object]] = {
        "`import torch`": partial(python, [sys.executable, "-c", "import torch"]),
        "`downscale`": partial(downscale, *words),
        "`info`": partial(python, [sys.executable, "-m", "torchevdown", "info", words[0]]),
        "`--help`": partial(python, [sys.executable, "-m", "torchevdown", "--help"]),
    }
    peak = downscale(*words)
    times = best_times(jobs, arguments.rounds)
    rows = [
        [name, f"{each:.2f}", f"{each / times['`import torch`']:.2f}"]
        for name, each in times.items()
    ]
    title = (
        f"From the shell to the answer, on 521,252 events of RAW; `downscale` takes {peak:.0f} MB"
    )
    print_table(title, ("command", "seconds", "over `import torch`"), rows)


def small_files(arguments: argparse.Namespace, folder: Path) -> None:
    source, made = arguments.folder.resolve(), []

    def convert(*flags: str, checkout: Path | None = None) -> None:
        # Into a new folder each time, so that deleting the last is not timed.
        made.append(folder / f"tree{len(made)}")
        downscale(source, made[-1], *flags, checkout=checkout)

    jobs = {
        "default": convert,
        "`--method event_count`": partial(convert, "--method=event_count"),
        "`--jobs 1`": partial(convert, "--jobs=1"),
    }
    if arguments.baseline:
        jobs = {"the other checkout": partial(convert, checkout=arguments.baseline), **jobs}
    times = best_times(jobs, max(arguments.rounds // 2, 2))
    first = next(iter(times.values()))
    rows = [[name, f"{each:.2f}", f"{each / first:.2f}"] for name, each in times.items()]
    count = sum(path.is_file() for path in source.rglob("*"))
    print_table(f"A folder of {count:,} files", ("run", "seconds", "over the first"), rows)
    for tree in made:
        shutil.rmtree(tree)


def decoders(path: Path, encoding: str, count: int) -> Iterator[tuple[str, Callable[[], object]]]:
    """Those that are installed, and find all the file's events."""
    name = str(path)
    ways = {
        "eventcv": lambda module: len(module.load(name, sensor_size=HD_SIZE[:2], time_unit="us")),
        "expelliarmus": lambda module: len(module.Wizard(encoding.lower()).read(name)),
        "faery": lambda module: sum(map(len, module.events_stream_from_file(name))),
        "evutils.io": lambda module: len(module.EventReader(name).read_all()),
    }
    for library, way in ways.items():
        with suppress(Exception):  # Each refuses some formats, in its own way.
            if (decode := partial(way, importlib.import_module(library)))() == count:
                yield library.partition(".")[0], decode


def formats(arguments: argparse.Namespace, folder: Path) -> None:
    import eventcv

    events = inputs.tiled_gestures(arguments.events).astype(EVENT_DTYPE)
    names = {
        "EVT2": "a.raw",
        "EVT3": "b.raw",
        "DAT": "a.dat",
        "AEDAT 4": "a.aedat4",
        "HDF5": "a.h5",
    }
    methods = {"`EventCount`": EventCount(HD_SIZE, 4), "`AdaptivePool`": AdaptivePool(HD_SIZE, 4)}
    rows = []
    for label, name in names.items():
        path = folder / name
        if label == "EVT3":
            table = np.stack([events[field] for field in "xytp"], axis=1)
            sink = eventcv.EventSink(str(path), format="evt3")
            sink.append(eventcv.from_numpy(table, sensor_size=HD_SIZE[:2], time_unit="us"))
            sink.finish()
        else:
            write(path, events, HD_SIZE)
        convert = partial(downscale_file, path, path.with_stem("small"), overwrite=True)
        peers = dict(decoders(path, label, len(events)))
        jobs = {name: partial(convert, down) for name, down in methods.items()}
        times = best_times({**jobs, **peers}, arguments.rounds)
        rates = {name: f"({len(events) / seconds / 1e6:.0f})" for name, seconds in times.items()}
        fastest = min(peers, key=times.__getitem__)
        ratios = (f"{times[name] / times[fastest]:.2f} {rates[name]}" for name in methods)
        rows.append([label, f"{fastest} {rates[fastest]}", *ratios])
        path.unlink()
    title = "File to file at 1280x720, over the fastest decoder's decoding alone (million events/s)"
    print_table(title, ("format", "fastest decoder", *methods), rows)


def main() -> None:
    parts = {"dsec": dsec, "start": start, "folder": small_files, "formats": formats}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--dsec-events", type=int, default=50_000_000)
    parser.add_argument("--events", type=int, default=10_000_000, help="of each file for formats")
    parser.add_argument("--folder", type=Path, default=DATA / "ncars", help="of small files")
    parser.add_argument("--baseline", type=Path, help="another checkout, to convert it as well")
    arguments = parser.parse_args()
    print_machine()
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as name:
            parts[part](arguments, Path(name))


if __name__ == "__main__":
    main()
