"""`torchevdown downscale IN OUT`."""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchevdown.cli import _flags as flags
from torchevdown.cli._messages import note, print_notes, progress_bar, size_text
from torchevdown.cli._recipe import Recipe

if TYPE_CHECKING:
    from torchevdown.io import Conversion
    from torchevdown.io._labels import Labels

_FOLDER_FLAGS = "format", "copy", "exclude", "shard"


def jobs(text: str) -> int:
    if (count := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return count


def shard(text: str) -> tuple[int, int]:
    index, count = map(int, text.split("/"))
    if not 0 <= index < count:
        raise argparse.ArgumentTypeError(f"shards count from 0, so the last is {count - 1}/{count}")
    return index, count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, metavar="IN", help="an event file, or a folder tree of them")
    add(
        "output", type=Path, metavar="OUT",
        help="a .aedat4, .raw, .dat, .h5, .npy or .csv, or a folder",
    )  # fmt: skip
    add("--force", action="store_true", help="replace outputs that exist")
    flags.add_method_options(parser)
    flags.add_rate_limit(parser)
    add = parser.add_argument_group("a folder").add_argument
    add("--format", metavar="SUFFIX", help="of the recordings (default: the input's, or npy)")
    globs: dict[str, Any] = {"action": "append", "default": [], "metavar": "GLOB"}
    add(
        "--copy",
        **globs,
        help="carry these other files unchanged, such as '*.txt'; may be repeated",
    )
    add("--exclude", **globs, help="take these as neither recordings nor labels; may be repeated")
    add("--jobs", type=jobs, metavar="N", help="files at a time (default: one for each core)")
    add("--shard", type=shard, metavar="I/N", help="do only part I of N, counted from 0")
    flags.add_reader_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from torchevdown.io import WRITABLE_SUFFIXES
    from torchevdown.io._labels import recognise

    source = arguments.input
    # A ROS 2 bag is a folder, and one recording.
    is_bag = (
        arguments.output.suffix.lower() in WRITABLE_SUFFIXES
        and (source / "metadata.yaml").is_file()
    )
    if source.is_dir() and not is_bag:
        return _run_on_folder(arguments)
    if arguments.format:
        raise ValueError(
            "--format is for folders; the suffix of OUT gives a file's format, and --input-format "
            "names that of IN"
        )
    if given := [name for name in _FOLDER_FLAGS if getattr(arguments, name)]:
        raise ValueError(f"--{given[0]} is for folders, and {source} is not one")
    kind = recognise(source)
    return _run_on_file(arguments) if kind is None else _run_on_labels(arguments, kind(source))


def _run_on_file(arguments: argparse.Namespace) -> int:
    from torchevdown.io._conversion import checked_destination, downscale_file

    reader = flags.open_reader(arguments.input, arguments)
    # A bad output is refused now, before a pass over the input.
    checked_destination(arguments.output, arguments.force, reader.path)
    down = flags.make_downscaler(arguments, flags.announced_size(reader), reader)
    started, shown = time.perf_counter(), 0.0
    with progress_bar(1) as advance:

        def show(fraction: float) -> None:
            nonlocal shown
            advance(fraction - shown)
            shown = fraction

        conversion = downscale_file(
            reader, arguments.output, down, overwrite=arguments.force, progress=show
        )
    print_notes(reader)
    sizes = " to ".join(map(size_text, filter(None, (down.sensor_size, down.output_size))))
    print(f"{arguments.output}: {sizes}")
    _print_summary(conversion, time.perf_counter() - started)
    if conversion.events_in and not conversion.events_out:
        note("no event came out: try a smaller --factor, or --keep 0.05")
    return 0


def _run_on_labels(arguments: argparse.Namespace, labels: Labels) -> int:
    from torchevdown.io._destination import Destination

    if arguments.output.suffix.lower() != labels.path.suffix.lower():
        raise ValueError(f"{labels.path} is a {labels.kind}, so OUT must have the same suffix")
    with Destination(arguments.output, arguments.force, labels.path).writing() as partial:
        Recipe(arguments).map_labels(labels, partial, None)
    print(f"{arguments.output}: {labels.kind} mapped")
    return 0


def _run_on_folder(arguments: argparse.Namespace) -> int:
    from torchevdown.cli._folder.run import FolderRun

    folder = FolderRun(arguments)
    started = time.perf_counter()
    folder.run()
    report = folder.report
    report.print()
    _print_summary(report.total, time.perf_counter() - started)
    report.print_failures()
    return 1 if report.failed or report.not_started else 0


def _print_summary(conversion: Conversion, seconds: float) -> None:
    counts = f"{conversion.events_in:,} events in, {conversion.events_out:,} out"
    if not conversion.events_in:
        print(counts)
        return
    print(
        f"{counts} ({conversion.events_out / conversion.events_in:.1%}) in {seconds:.2f} s: "
        f"{conversion.events_in / seconds / 1e6:.1f} million events/s, "
        f"{conversion.duration / 1e6 / seconds:,.2f}x real time"
    )
