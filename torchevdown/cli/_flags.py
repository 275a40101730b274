"""The flags that subcommands share, and the reader and the downscaler that they describe."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchevdown import presets
from torchevdown.cli._messages import note, size_text
from torchevdown.cli._recipe import Recipe

if TYPE_CHECKING:
    from torchevdown.io import Reader
    from torchevdown.methods import Method

DEFAULT_METHOD = "adaptive"
_READER_OPTIONS = (
    "sensor_size", "columns", "time_unit", "origin", "group", "max_disorder", "clock_resets",
)  # fmt: skip


class _MethodNames:
    """Finds a preset's name without searching all the installed packages for methods."""

    def __contains__(self, name: object) -> bool:
        return name in presets._presets() or name in presets.method_names()

    def __iter__(self) -> Iterator[str]:
        return iter(presets.method_names())


def size(text: str) -> tuple[int, int]:
    """`640x480` as a pair. argparse names this function when the text is not that."""
    width, height = map(int, text.lower().replace(",", "x").split("x"))
    return width, height


def factor(text: str) -> int | tuple[int, int]:
    return int(text) if text.isdecimal() else size(text)


def region(text: str) -> tuple[int, int, int, int]:
    x, y, width, height = map(int, text.lower().replace("x", ",").split(","))
    return x, y, width, height


def setting(text: str) -> tuple[str, Any]:
    from omegaconf import OmegaConf

    name, equals, value = text.partition("=")
    try:
        # As in Hydra, and unlike in PyYAML, 1e-3 is a number here.
        parsed = OmegaConf.to_container(OmegaConf.from_dotlist([f"value={value}"]))
    except Exception as error:
        raise argparse.ArgumentTypeError(f"{value!r} is not a YAML value") from error
    if not (equals and isinstance(parsed, dict)):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name.strip(), parsed["value"]


def add_reader_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading, for what a file does not say itself").add_argument
    add("--sensor-size", type=size, metavar="WxH", help="in place of the file's")
    add("--columns", metavar="ORDER", help="of a table, such as xytp; _ skips a column")
    add("--time-unit", metavar="UNIT", help="of a table: s, ms, us or ns")
    add("--origin", type=int, metavar="0|1", help="1 if a table counts pixels from 1")
    add("--group", metavar="NAME", help="which recording or camera, if a file holds several")
    add("--max-disorder", type=int, metavar="US", help="how late an event may be (default 10000)")
    add("--input-format", metavar="NAME", help="in place of the suffix's, such as evt2")
    add(
        "--clock-resets", choices=("error", "join"),
        help="join: carry time on where the camera's clock was reset",
    )  # fmt: skip


def reader_options(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name) for name in _READER_OPTIONS}
    given["format"] = arguments.input_format
    return {name: value for name, value in given.items() if value is not None}


def open_reader(path: Path, arguments: argparse.Namespace) -> Reader:
    from torchevdown.io import Reader

    return Reader(path, **reader_options(arguments))


def announced_size(reader: Reader) -> tuple[int, int, int]:
    """The reader's sensor size, with a note if it had to be taken from the events."""
    if reader.size_source == "extent":
        note(
            f"{reader.path} states no sensor size: took {size_text(reader.sensor_size)} from its "
            "events; --sensor-size overrides that, and spares a pass over the file"
        )
    return reader.sensor_size


def add_method_options(
    parser: argparse.ArgumentParser, *, default: str = DEFAULT_METHOD, several: bool = False
) -> None:
    """With `several`, `--method` takes a list, each to be given to `Recipe` by name."""
    group = parser.add_argument_group("the downscaler")
    parser.set_defaults(default_method=default, max_rate=None)
    group.add_argument(
        "--method", choices=_MethodNames(), metavar="NAME",
        help=f"%(choices)s (default {default})",
        **({"nargs": "+", "action": "extend"} if several else {}),  # type: ignore[arg-type]
    )  # fmt: skip
    add = group.add_mutually_exclusive_group().add_argument
    add("--factor", type=factor, metavar="N", help="pixels a side of a cell, such as 4 or 4x2")
    add("--target-size", type=size, metavar="WxH", help="the output's size, such as 128x128")
    add = group.add_argument
    add("--crop", type=region, metavar="X,Y,W,H", help="take only this region of the sensor")
    add(
        "--fit", choices=("stretch", "crop"),
        help="crop: take the largest centred region with the shape of --target-size",
    )  # fmt: skip
    add("--hot-pixels", action="store_true", default=None, help="first remove hot pixels' events")
    add(
        "--set", type=setting, action="append", default=[], metavar="NAME=VALUE", dest="settings",
        help="any key of the method's config, such as threshold=0.5; may be repeated",
    )  # fmt: skip
    add = group.add_mutually_exclusive_group().add_argument
    add("--keep", type=float, metavar="SHARE", help="tune it to keep this share, such as 0.05")
    add("--rate", type=float, metavar="EVENTS/S", help="tune it to give this mean rate")
    group.add_argument(
        "--checkpoint", type=Path, metavar="FILE", help="take the downscaler of a training run"
    )


def add_rate_limit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-rate", type=float, metavar="EVENTS/S", help="a hard cap, held over every 10 ms"
    )


def make_downscaler(
    arguments: argparse.Namespace,
    sensor_size: Sequence[int] | None,
    reader: Reader | None = None,
    name: str | None = None,
) -> Method:
    """The downscaler of the flags. `--keep` and `--rate` tune it on the whole of `reader`."""
    recipe = Recipe(arguments, name)
    if recipe.goal:
        if reader is None:
            raise ValueError("--keep and --rate need a recording to tune on")
        from torchevdown.cli._tuning import tune

        recipe.trial(sensor_size)  # A bad setting is refused before a pass over the file.
        tune(recipe, [lambda: reader], [1])
    return recipe.build(sensor_size)
