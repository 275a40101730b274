"""The methods by name. `configs/downscaler/` defines them, for Hydra and the command line alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torchevdown
from torchevdown.arguments import one_of

if TYPE_CHECKING:
    from torchevdown.downscalers.base import Downscaler

# A wheel carries the configs inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).parent
CONFIGS = (_PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent) / "configs"


def method_names() -> list[str]:
    return sorted(path.stem for path in (CONFIGS / "downscaler").glob("*.yaml"))


def method_settings(name: str) -> dict[str, Any]:
    """A method's config, to change and hand to `build_downscaler`."""
    import yaml

    path = CONFIGS / "downscaler" / f"{one_of('the method', name, method_names())}.yaml"
    return yaml.safe_load(path.read_text(encoding="utf-8"))


def build_downscaler(settings: Mapping[str, Any], sensor_size: Sequence[int] | None) -> Downscaler:
    """The downscaler of a config. A `target_size` replaces `factor`; `keep` is left to the caller.

    `first` holds the settings of a stage to chain before it, and `max_rate` a limit to put after.
    `_target_` can only name a class of this package, so settings from a file run no other code.
    """
    arguments = {name: value for name, value in settings.items() if name != "keep"}
    if (max_rate := arguments.pop("max_rate", None)) is not None:
        return torchevdown.RateLimit(build_downscaler(arguments, sensor_size), max_rate)
    if (first_settings := arguments.pop("first", None)) is not None:
        first = build_downscaler(first_settings, sensor_size)
        return torchevdown.Chain(first, build_downscaler(arguments, first.output_size))
    targets = [f"torchevdown.{name}" for name in torchevdown.__all__]
    target = one_of("_target_", arguments.pop("_target_", None), targets)
    if arguments.get("target_size") is not None:
        arguments["factor"] = None
    return getattr(torchevdown, target.removeprefix("torchevdown."))(sensor_size, **arguments)
