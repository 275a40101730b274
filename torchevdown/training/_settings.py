"""What a config may hold, and which of its settings decide a result."""

import difflib
import hashlib
import inspect
import json
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from torchevdown.presets import CONFIGS

# They change where or how fast the work is done. The data is known by its contents, not its path.
_NO_EFFECT_ON_RESULTS = frozenset({
    "data.root", "data.download", "data.num_workers", "data.memory_gb", "model.pretrain_dir",
    "trainer.enable_progress_bar",
})  # fmt: skip


def plain(config: DictConfig) -> dict[str, Any]:
    values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    return values


def decisive(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that can change a result, by their dotted names."""
    return {name: v for name, v in _flattened(settings) if name not in _NO_EFFECT_ON_RESULTS}


def short_hash(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def refuse_unknown(settings: Mapping[str, Any], program: str) -> None:
    """Hydra adds any `+name=value` to a config, whether or not something reads it.

    The downscaler and the trainer check their own arguments.
    """
    is_on_frames = "frames" in settings["model"]
    if "_target_" in settings["model"] and not is_on_frames:
        raise ValueError("model._target_ needs model=cnn, as in model=cnn model._target_=mynet.Net")
    known = config_defaults(program) | {
        "data": config_defaults("data/base"),
        "model": config_defaults("model/cnn" if is_on_frames else "model/auto"),
        "trainer": {},
    }
    if program == "train":
        known["downscaler"] = {}
    _refuse_unknown(settings, known, "")


def import_named(setting: str, name: Any) -> Any:
    """The class that a setting names. A module in the working folder is found too."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        found = pkgutil.resolve_name(str(name))
    except (ImportError, AttributeError, ValueError) as error:
        raise ImportError(f"{setting}={name} cannot be imported: {error}") from error
    if not callable(found):
        raise TypeError(f"{setting}={name} is not a class; write it as module.Class")
    return found


def network_class(model: Mapping[str, Any]) -> Any:
    """`None` for SLAYER."""
    return import_named("model._target_", model["_target_"]) if "_target_" in model else None


def source_hash(definition: Any) -> str | None:
    """Of the file that holds a user's class, so that results from before an edit are not reused."""
    module = inspect.getmodule(definition)
    path = Path(getattr(module, "__file__", None) or "")
    if module is None or module.__name__.startswith("torchevdown.") or not path.is_file():
        return None
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def config_defaults(name: str) -> dict[str, Any]:
    values: Any = OmegaConf.to_container(OmegaConf.load(CONFIGS / f"{name}.yaml"))
    return {key: value for key, value in values.items() if key not in ("defaults", "hydra")}


def _refuse_unknown(given: Mapping[str, Any], known: Mapping[str, Any], prefix: str) -> None:
    """An empty mapping in `known` takes any keys."""
    for name, value in given.items():
        if name not in known:
            near = difflib.get_close_matches(str(name), list(known), 1)
            hint = f"did you mean {prefix}{near[0]}?" if near else "--help lists those that exist"
            raise ValueError(f"{prefix}{name} is not a setting; {hint}")
        if isinstance(value, Mapping) and isinstance(known[name], Mapping) and known[name]:
            _refuse_unknown(value, known[name], f"{prefix}{name}.")


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value
