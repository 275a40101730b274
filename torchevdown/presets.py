"""The methods by name, for Hydra and the command line alike.

A preset in `configs/downscaler/` holds what differs from its method's defaults.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torchevdown
from torchevdown._arguments import one_of

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

    from torchevdown._downscalers import Downscaler
    from torchevdown.methods import Method

__all__ = ["build_downscaler", "build_method", "method_names", "method_settings", "register_method"]

# A wheel carries the configs inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).parent
CONFIGS = (_PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent) / "configs"
# Keys of every config that put another stage before or after its method.
_WRAPPERS = "first", "hot_pixels", "max_rate"

_registered: dict[str, type[Method]] = {}


def register_method(name: str, method: type[Method]) -> None:
    """Let the command line, training and the study of this process name a method of your own.

    An installed package does the same for every process with an entry point in the group
    `torchevdown.methods`.

    Args:
        name: Letters, digits and underscores, such as `"every_nth"`.
        method: A subclass of `torchevdown.methods.Method`.

    Raises:
        TypeError: `method` is not such a class.
        ValueError: The name is not a plain word, or is that of a built-in method.
    """
    if not re.fullmatch(r"\w+", name) or name in _presets():
        raise ValueError(f"{name!r} cannot name a method; choose a plain word that is not built in")
    _registered[name] = _as_method_class(method)


def method_names() -> list[str]:
    """List the methods that can be named.

    Returns:
        The built-in, the registered and the installed ones, sorted.
    """
    return sorted({*_presets(), *_registered, *_installed().names})


def method_settings(name: str) -> dict[str, Any]:
    """Look up a method's config.

    Args:
        name: One of `method_names()`.

    Returns:
        All its keys with their values, to change and hand to `build_downscaler`.

    Raises:
        ValueError: There is no such method.
    """
    if name in _presets():
        import yaml

        preset = yaml.safe_load(_presets()[name].read_text(encoding="utf-8"))
    else:
        preset = {"_target_": one_of("the method", name, method_names())}
    method = _class_of(preset["_target_"])
    settings = {"_target_": None} | {n: s.default for n, s in method._declared.items()}
    del settings["sensor_size"]
    settings["factor"] = method._default_factor or 4
    settings |= dict.fromkeys(["keep", *_WRAPPERS] if method._tunable_name else _WRAPPERS)
    for key, value in settings.items():
        # A switch that is off is null, which Hydra lets users set with or without a plus.
        settings[key] = (
            list(value) if isinstance(value, tuple) else None if value is False else value
        )
    return settings | preset


def build_downscaler(settings: Mapping[str, Any], sensor_size: Sequence[int] | None) -> Downscaler:
    """Build the module that a config describes.

    `_target_` can only name a method that is built in, registered or installed, so settings from a
    file import nothing of their own choice.

    Args:
        settings: As `method_settings` gives them; a null is the default. A `target_size` replaces
            `factor`, and `keep` is left to the caller. `first` is the config of a stage to go
            before the method, `hot_pixels` puts a `HotPixelFilter` first of all, and `max_rate`
            puts a `RateLimit` around the whole.
        sensor_size: Of the input.

    Returns:
        The downscaler.

    Raises:
        TypeError, ValueError: The method or a setting is unknown, or a value is bad.
    """
    return _build(settings, sensor_size, is_module=True)


def build_method(settings: Mapping[str, Any], sensor_size: Sequence[int] | None) -> Method:
    """Build what `build_downscaler` does, but without torch unless the settings need it.

    Args:
        settings: As for `build_downscaler`.
        sensor_size: Of the input.

    Returns:
        The downscaler.

    Raises:
        TypeError, ValueError: The method or a setting is unknown, or a value is bad.
    """
    return _build(settings, sensor_size, is_module=False)


def register_with_hydra() -> None:
    """Give Hydra each method's keys, so that a preset need not list them to allow an override."""
    from hydra.core.config_store import ConfigStore

    store = ConfigStore.instance()
    for name in method_names():
        settings = method_settings(name)
        store.store(name, settings, group="declared")
        if name not in _presets():
            store.store(name, {"_target_": name}, group="downscaler")


def _build(settings: Mapping[str, Any], sensor_size: Sequence[int] | None, is_module: bool) -> Any:
    def built_in(name: str) -> Any:
        return _in_form(_class_of(f"torchevdown.{name}"), is_module)

    arguments = {n: value for n, value in settings.items() if n != "keep" and value is not None}
    if (max_rate := arguments.pop("max_rate", None)) is not None:
        return built_in("RateLimit")(_build(arguments, sensor_size, is_module), max_rate)
    if one_of("hot_pixels", arguments.pop("hot_pixels", False), (True, False)):
        rest = _build(arguments, sensor_size, is_module)
        return built_in("Chain")(built_in("HotPixelFilter")(sensor_size), rest)
    if (first_settings := arguments.pop("first", None)) is not None:
        first = _build(first_settings, sensor_size, is_module)
        return built_in("Chain")(first, _build(arguments, first.output_size, is_module))
    method = _class_of(arguments.pop("_target_", None))
    if "target_size" in arguments:
        arguments.pop("factor", None)
    for name in arguments:
        one_of(f"a setting of {method.__name__}", name, list(method._declared)[1:])
    return _in_form(method, is_module or arguments.get("backend") == "norse")(
        sensor_size, **arguments
    )


def _in_form(method: Any, is_module: bool) -> type[Method]:
    if not is_module:
        return method
    if method.__module__.startswith("torchevdown."):
        return getattr(torchevdown, method.__name__)
    from torchevdown._downscalers.base import module_class

    return module_class(method)


def _class_of(target: Any) -> type[Method]:
    from torchevdown import methods

    package, _, name = str(target).rpartition(".")
    if package == "torchevdown" and name in {*methods.__all__} & {*torchevdown.__all__}:
        return _as_method_class(getattr(methods, name))
    if target in _registered:
        return _registered[target]
    if target in _installed().names:
        return _as_method_class(_installed()[target].load())
    raise ValueError(
        f"_target_ must be one of torchevdown's methods, got {target!r}; for a method from "
        "outside, install its package or call torchevdown.register_method first"
    )


def _as_method_class(value: Any) -> type[Method]:
    from torchevdown.methods import Method

    if not (isinstance(value, type) and issubclass(value, Method)):
        raise TypeError(f"a method is a subclass of torchevdown.methods.Method, got {value!r}")
    return value


@cache
def _presets() -> dict[str, Path]:
    return {path.stem: path for path in (CONFIGS / "downscaler").glob("*.yaml")}


@cache
def _installed() -> EntryPoints:
    from importlib.metadata import entry_points

    return entry_points(group="torchevdown.methods")
