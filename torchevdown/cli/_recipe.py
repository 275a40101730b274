"""The downscaler that the flags describe, before the sensor's size is known."""

from __future__ import annotations

import argparse
import copy
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torchevdown
from torchevdown import presets
from torchevdown.cli._messages import size_text

if TYPE_CHECKING:
    from torchevdown.io import Reader
    from torchevdown.io._labels import Labels
    from torchevdown.methods import Method

# Each is a flag, and a key of every method's config.
_COMMON_FLAGS = "factor", "target_size", "crop", "fit", "hot_pixels"


class Recipe:
    """Builds the downscaler for any sensor.

    Attributes:
        name: The preset's, or the checkpoint file's.
        goal: The budget to tune to, as an argument of `calibrate`, or empty.
        tuned: The value that tuning reached, which every downscaler built afterwards has.
    """

    def __init__(self, arguments: argparse.Namespace, name: str | None = None) -> None:
        self._given_size = arguments.sensor_size
        self._trained: Method | None = None
        self._settings: dict[str, Any] = {}
        if arguments.checkpoint:
            self.name, self._trained = arguments.checkpoint.name, _trained_downscaler(arguments)
        else:
            self.name = name or arguments.method or arguments.default_method
            self._settings = _settings(self.name, arguments)
        keep, max_rate = (self._settings.pop(key, None) for key in ("keep", "max_rate"))
        self.max_rate = max_rate if arguments.max_rate is None else arguments.max_rate
        if None not in (arguments.rate, arguments.max_rate) and arguments.rate > self.max_rate:
            raise ValueError("--rate is the mean that it is tuned to, and cannot exceed --max-rate")
        keep = keep if arguments.keep is None else arguments.keep
        goal = {"keep": keep} if arguments.rate is None else {"rate": arguments.rate}
        self.goal = {unit: value for unit, value in goal.items() if value is not None}
        self.tuned: float | None = None

    def build(self, sensor_size: Sequence[int] | None) -> Method:
        """Without torch, unless the settings need it."""
        return self._built(sensor_size, self.tuned, self.max_rate)

    def trial(self, sensor_size: Sequence[int] | None, value: float | None = None) -> Method:
        """For tuning, which is done without the rate limit."""
        down = self._built(sensor_size, value, None)
        if down._tunable() is None:
            raise ValueError(
                f"{self.name} cannot be tuned: it has no threshold or weight; choose another "
                "--method, or use --max-rate"
            )
        down._prefer_speed()
        return down

    def map_labels(self, labels: Labels, path: Path, recording: Reader | None) -> None:
        """Write to `path` the labels of a recording's output."""
        size = self._given_size or labels.size
        # With a factor alone, a pixel has the same cell whatever size its events show.
        may_differ = self._settings.get("target_size") is None
        if recording and not (size and may_differ and recording.size_source == "extent"):
            size = recording.sensor_size
        if size is None:
            raise ValueError(f"{labels.path}: no recording gives its size; pass --sensor-size")
        if labels.size is not None and labels.size != tuple(size[:2]):
            raise ValueError(
                f"{labels.path}: is for a {size_text(labels.size)} sensor, and the events are "
                f"taken as {size_text(size)}; correct --sensor-size, or pass it to --exclude"
            )
        labels.write_mapped(path, self.build(size))

    def description(self) -> dict[str, Any]:
        """All that decides the output, for a manifest."""
        if self._trained is None:
            source = {"method": self.name, "downscaler": self._settings}
        else:
            source = {"checkpoint": f"{self._trained} {digest(self._trained_values())}"}
        tuning = {"goal": self.goal, "tuned": self.tuned} if self.goal else {}
        return as_json({**source, "max_rate": self.max_rate, **tuning})

    def is_described_by(self, other: Mapping[str, Any], size: Sequence[int] | None) -> bool:
        """Whether a `description`, perhaps an older version's, is this one, tuning apart."""
        own = self.description()
        if any(own.get(key) != other.get(key) for key in ("checkpoint", "max_rate")):
            return False
        if own.get("downscaler") == other.get("downscaler"):
            return True
        try:  # Built, since a key can be absent, null or at its default, to the same effect.
            methods = (
                presets.build_method(_essence(each["downscaler"]), size) for each in (own, other)
            )
            return len(set(map(repr, methods))) == 1
        except ValueError, TypeError, LookupError:
            return False

    def _built(self, size: Sequence[int] | None, value: float | None, max_rate: Any) -> Method:
        if self._trained is None:
            try:
                down = presets.build_method({**self._settings, "max_rate": max_rate}, size)
            except TypeError as error:
                raise ValueError(f"a setting of {self.name} is not valid: {error}") from error
        else:
            down = copy.deepcopy(self._trained)
            if size and down.sensor_size and down.sensor_size[:2] != tuple(size[:2]):
                raise ValueError(
                    f"{self.name} was trained on a {size_text(down.sensor_size)} sensor, and this "
                    f"one is {size_text(size)}; use a recording from the same camera, with "
                    "--sensor-size if the file does not state it"
                )
            if max_rate is not None:
                limit: Any = torchevdown.RateLimit
                down = limit(down, max_rate)
        if value is not None and (tunable := down._tunable()):
            setattr(*tunable[:2], value)
        return down

    def _trained_values(self) -> list[Any]:
        """Without the kind of synapse, which the repr has and version 1's digests lack."""
        state = self._trained.state_dict()  # type: ignore[union-attr]
        return [value.tolist() for name, value in state.items() if not name.endswith("synapse")]


def as_flags(description: Mapping[str, Any]) -> str:
    """The flags that give a `Recipe.description`, as far as it tells them."""
    if "downscaler" not in description:
        return "a --checkpoint"
    settings = _essence(description["downscaler"])
    options = []
    for name in presets.method_names():
        preset = presets.method_settings(name)
        if description.get("method", name) == name and preset["_target_"] == settings["_target_"]:
            changes = {k: v for k, v in settings.items() if v not in (None, preset.get(k))}
            lacks_stage = bool(preset.get("first") and not settings.get("first"))
            options.append((lacks_stage, len(changes), name, changes))
    *_, name, changes = min(options, default=(False, 0, settings["_target_"], {}))
    words = [f"--method {name}"]
    words += [f"--set '{key}={json.dumps(value)}'" for key, value in changes.items()]
    budgets = {**description.get("goal", {}), "max-rate": description.get("max_rate")}
    words += [f"--{flag} {value:g}" for flag, value in budgets.items() if value is not None]
    if "tuned_digest" in description and "goal" not in description:
        words.append("and a --keep or --rate")
    return " ".join(words)


def as_json(value: Any) -> Any:
    """As it will read back from a manifest."""
    return json.loads(json.dumps(value))


def digest(values: list[Any]) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def _essence(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without the keys that do not shape the method's events."""
    return {key: value for key, value in settings.items() if key not in ("keep", "backend")}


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
        settings["target_size"] = None
    return settings | _common_settings(arguments)


def _common_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    return {key: value for key in _COMMON_FLAGS if (value := getattr(arguments, key)) is not None}


def _trained_downscaler(arguments: argparse.Namespace) -> Method:
    if arguments.method or arguments.settings or _common_settings(arguments):
        raise ValueError(
            "--checkpoint gives the whole downscaler: leave out --method, --factor, "
            "--target-size, --crop, --fit, --hot-pixels and --set"
        )
    from torchevdown.training import load_downscaler

    return load_downscaler(arguments.checkpoint)
