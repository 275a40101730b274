"""`torchevdown downscale IN OUT`."""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from typing import TYPE_CHECKING

from torchevdown.cli import flags
from torchevdown.cli.messages import note, size_text

if TYPE_CHECKING:
    from torchevdown.io import Conversion


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, metavar="IN", help="an event file, or a folder tree of them")
    add("output", type=Path, metavar="OUT", help="a .aedat4, .raw, .h5, .npy or .csv, or a folder")
    add("--force", action="store_true", help="replace outputs that exist")
    add("--format", metavar="SUFFIX", help="of a folder's outputs (default: the input's, or npy)")
    flags.add_method_options(parser)
    flags.add_rate_limit(parser)
    flags.add_reader_options(parser)


def run(arguments: argparse.Namespace) -> int:
    return _run_on_folder(arguments) if arguments.input.is_dir() else _run_on_file(arguments)


def _run_on_file(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from torchevdown.io import Writer, downscale_file

    if arguments.format:
        raise ValueError("--format is for folders; the suffix of OUT gives a file's format")
    reader = flags.open_reader(arguments.input, arguments)
    # Only to refuse a bad output now, before a pass over the input and the import of torch.
    Writer(arguments.output, (1, 1), overwrite=arguments.force, source=reader.path)
    down = flags.make_downscaler(arguments, flags.announced_size(reader), reader)
    started = time.perf_counter()
    layout = "{l_bar}{bar}| [{elapsed}<{remaining}]"
    with tqdm(total=1, bar_format=layout, disable=None, leave=False) as bar:
        conversion = downscale_file(
            reader, arguments.output, down, overwrite=arguments.force,
            progress=lambda fraction: bar.update(fraction - bar.n),
        )  # fmt: skip
    sizes = " to ".join(map(size_text, filter(None, (down.sensor_size, down.output_size))))
    print(f"{arguments.output}: {sizes}")
    _print_summary(conversion, time.perf_counter() - started)
    return 0


def _run_on_folder(arguments: argparse.Namespace) -> int:
    from torchevdown.cli.folder import FolderRun

    folder = FolderRun(arguments)
    started = time.perf_counter()
    folder.run()
    _print_summary(folder.total, time.perf_counter() - started)
    for failure in folder.failures:
        note(f"failed: {failure}")
    return 1 if folder.failures else 0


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
    if not conversion.events_out:
        note("no event came out: try a smaller --factor, or --keep 0.05")
