"""`torchevdown view FILE [OUT]`."""

import argparse
from pathlib import Path
from typing import Any

from torchevdown._arguments import number, one_of
from torchevdown.cli import _flags as flags
from torchevdown.cli._messages import print_notes

_LONGEST_SECONDS = 1e9


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, metavar="FILE", help="an event file")
    add("output", type=Path, metavar="OUT", nargs="?", help="a .png (default: here), or a .gif")
    add("--start", type=float, default=0.0, metavar="SECONDS", help="after the first event")
    add("--duration", type=float, metavar="SECONDS", help="default 0.05, or 1 for a .gif")
    add("--frames", type=int, default=25, metavar="N", help="of a .gif (default 25)")
    add("--boxes", type=Path, metavar="FILE", help="draw these: a .npy, Pascal VOC or YOLO")
    add("--force", action="store_true", help="replace OUT if it exists")
    flags.add_method_options(parser, several=True)
    flags.add_rate_limit(parser)
    flags.add_reader_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from torchevdown.io._destination import Destination
    from torchevdown.io._labels import read_boxes

    reader = flags.open_reader(arguments.input, arguments)
    output = arguments.output or Path(f"{reader.path.stem}.png")
    suffix = one_of("the suffix of OUT", output.suffix.lower(), (".png", ".gif"))
    destination = Destination(output, arguments.force, reader.path)
    window: dict[str, Any] = {"start": _microseconds("--start", arguments.start, 0)}
    if arguments.duration is not None:
        window["duration"] = _microseconds("--duration", arguments.duration, 1e-6)

    from torchevdown import pictures

    size = flags.announced_size(reader)
    if arguments.boxes:
        window["boxes"] = read_boxes(arguments.boxes, size)
    names = arguments.method or [str(arguments.checkpoint or arguments.default_method)]
    downscalers = {
        Path(name).name: flags.make_downscaler(arguments, size, reader, name) for name in names
    }
    with destination.writing() as partial:
        if suffix == ".gif":
            frames = arguments.frames
            pictures.animate(reader, size, downscalers, frames=frames, **window).save(partial)
        else:
            pictures.compare(reader, size, downscalers, **window).savefig(partial, format="png")
    print_notes(reader)
    print(output)
    return 0


def _microseconds(flag: str, seconds: float, least: float) -> int:
    return round(number(flag, seconds, least, _LONGEST_SECONDS) * 1e6)
