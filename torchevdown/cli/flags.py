"""The flags that subcommands share, and the reader and the downscaler that they describe."""

from __future__ import annotations

import argparse
import copy
import hashlib
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchevdown import presets
from torchevdown.cli.messages import note, size_text

if TYPE_CHECKING:
    import numpy as np

    from torchevdown.downscalers.base import Downscaler
    from torchevdown.io import Reader

DEFAULT_METHOD = "event_count"
_READER_OPTIONS = ("sensor_size", "columns", "time_unit", "origin", "group", "max_disorder")


def size(text: str) -> tuple[int, int]:
    """`640x480` as a pair. argparse names this function when the text is not that."""
    width, height = map(int, text.lower().replace(",", "x").split("x"))
    return width, height


def factor(text: str) -> int | tuple[int, int]:
    return int(text) if text.isdecimal() else size(text)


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
    add("--group", metavar="NAME", help="which recording of an HDF5 or .npz file")
    add("--max-disorder", type=int, metavar="US", help="how late an event may be (default 10000)")


def reader_options(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name) for name in _READER_OPTIONS}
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
    """With `several`, `--method` takes a list, each to be given to `Method` by name."""
    group = parser.add_argument_group("the downscaler")
    parser.set_defaults(default_method=default, max_rate=None)
    names = presets.method_names()
    group.add_argument(
        "--method", choices=names, metavar="NAME",
        help=f"{', '.join(names)} (default {default})",
        **({"nargs": "+", "action": "extend"} if several else {}),  # type: ignore[arg-type]
    )  # fmt: skip
    add = group.add_mutually_exclusive_group().add_argument
    add("--factor", type=factor, metavar="N", help="pixels a side of a cell, such as 4 or 4x2")
    add("--target-size", type=size, metavar="WxH", help="the output's size, such as 128x128")
    group.add_argument(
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


class Method:
    """The downscaler that the flags describe, before the sensor's size is known.

    Attributes:
        name: The preset's, or the checkpoint file's.
        goal: The argument of `calibrate`, or empty if there is nothing to tune to.
    """

    def __init__(self, arguments: argparse.Namespace, name: str | None = None) -> None:
        self._max_rate = arguments.max_rate
        if None not in (arguments.rate, self._max_rate) and arguments.rate > self._max_rate:
            raise ValueError("--rate is the mean that it is tuned to, and cannot exceed --max-rate")
        self._trained: Downscaler | None = None
        self._tuned: dict[str, Any] | None = None
        self._settings: dict[str, Any] = {}
        if arguments.checkpoint:
            self.name, self._trained = arguments.checkpoint.name, _trained_downscaler(arguments)
        else:
            self.name = name or arguments.method or arguments.default_method
            self._settings = _settings(self.name, arguments)
        keep = self._settings.get("keep") if arguments.keep is None else arguments.keep
        goal = {"keep": keep} if arguments.rate is None else {"rate": arguments.rate}
        self.goal = {name: value for name, value in goal.items() if value is not None}

    def calibrate(self, samples: Sequence[np.ndarray], sensor_size: Sequence[int]) -> None:
        """Tune to the goal. Every downscaler built afterwards has the value reached."""
        down = self._unlimited(sensor_size)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                reached = down.calibrate(samples, **self.goal).calibration
            except TypeError as error:
                raise ValueError(f"{self.name} cannot be tuned: {error}") from error
        for warning in caught:
            note(f"{self.name}: {warning.message}")
        self._tuned = down.state_dict()
        if reached is not None:
            note(
                f"{self.name}: {reached.parameter}={reached.value:.6g} keeps {reached.keep:.2%} "
                f"of {sum(map(len, samples)):,} sample events, at {reached.rate:,.0f} events/s"
                + ("" if self._max_rate is None else ", before --max-rate trims its peaks")
            )

    def build(self, sensor_size: Sequence[int] | None) -> Downscaler:
        from torchevdown import RateLimit

        down = self._unlimited(sensor_size)
        return down if self._max_rate is None else RateLimit(down, rate=self._max_rate)

    def _unlimited(self, sensor_size: Sequence[int] | None) -> Downscaler:
        if self._trained is not None:
            down = copy.deepcopy(self._trained)
            if sensor_size and down.sensor_size and down.sensor_size[:2] != tuple(sensor_size[:2]):
                raise ValueError(
                    f"{self.name} was trained on a {size_text(down.sensor_size)} sensor, and this "
                    f"one is {size_text(sensor_size)}; use a recording from the same camera, with "
                    "--sensor-size if the file does not state it"
                )
        else:
            try:
                down = presets.build_downscaler(self._settings, sensor_size)
            except TypeError as error:
                raise ValueError(f"a setting of {self.name} is not valid: {error}") from error
        if self._tuned is not None:
            down.load_state_dict(self._tuned)
        return down

    def identity(self) -> str:
        """Text that differs whenever the output could."""
        state = self._tuned or (self._trained.state_dict() if self._trained else {})
        values = hashlib.sha256(repr([value.tolist() for value in state.values()]).encode())
        return f"{self._trained or self._settings} {self._max_rate} {values.hexdigest()[:16]}"


def make_downscaler(
    arguments: argparse.Namespace,
    sensor_size: Sequence[int] | None,
    reader: Reader | None = None,
    name: str | None = None,
) -> Downscaler:
    """The downscaler of the flags. `--keep` and `--rate` tune it on the start of `reader`."""
    method = Method(arguments, name)
    if method.goal:
        if reader is None:
            raise ValueError("--keep and --rate need a recording to tune on")
        from torchevdown.io._excerpts import first_events

        method.calibrate([first_events(reader)], reader.sensor_size)
    return method.build(sensor_size)


def _settings(name: str, arguments: argparse.Namespace) -> dict[str, Any]:
    settings = presets.method_settings(name)
    keys = [key for key in settings if not key.startswith("_")]
    for key, value in arguments.settings:
        outer, dot, inner = key.partition(".")
        if outer not in keys:
            raise ValueError(f"{name} has no setting {outer!r}; it has {', '.join(keys)}")
        fields = settings[outer] if isinstance(settings[outer], dict) else {}
        settings[outer] = {**fields, inner: value} if dot else value
    if arguments.factor is not None:
        settings.update(factor=arguments.factor, target_size=None)
    if arguments.target_size is not None:
        settings.update(target_size=arguments.target_size)
    return settings


def _trained_downscaler(arguments: argparse.Namespace) -> Downscaler:
    if arguments.method or arguments.settings or arguments.factor or arguments.target_size:
        raise ValueError(
            "--checkpoint gives the whole downscaler: leave out --method, --factor, "
            "--target-size and --set"
        )
    from torchevdown.training import load_checkpoint

    return load_checkpoint(arguments.checkpoint).downscaler
