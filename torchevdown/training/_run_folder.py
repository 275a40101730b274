"""A run's claim on its folder: only the same settings, data and network may go on in it."""

from pathlib import Path
from typing import Any

import yaml

from torchevdown._atomic import write_text
from torchevdown.training._checkpoints import CHECKPOINT
from torchevdown.training._folders import (
    RUN_MARKER,
    read_marker,
    refuse_foreign_files,
    write_marker,
)
from torchevdown.training._settings import decisive

_CONFIG = "config.yaml"
_OUTPUTS = _CONFIG, CHECKPOINT, "result.json", "curves.csv", "curves.png", "before-after.png"


def claim(folder: Path, settings: dict[str, Any], hashes: dict[str, Any]) -> None:
    """Record the run, unless the folder holds a different one.

    `hashes` are of what the settings only name: the data, and the code of a user's network.
    """
    refuse_foreign_files(folder / RUN_MARKER, _OUTPUTS, _holds_run_config)
    if (folder / CHECKPOINT).exists() and (folder / _CONFIG).exists():
        old_settings, marker = _read_config(folder), read_marker(folder / RUN_MARKER)
        old, new = decisive(old_settings), decisive(settings)
        if marker is None:
            # From 0.1.0, which had fewer settings and knew its data only by the path.
            new = {name: new.get(name) for name in old}
            old["data.root"], new["data.root"] = (
                s["data"]["root"] for s in (old_settings, settings)
            )
        else:
            old |= {name: v for name, v in marker["hashes"].items() if name in hashes}
            new |= {name: v for name, v in hashes.items() if name in marker["hashes"]}
            hashes = marker["hashes"] | hashes
        different = {name for name in old | new if old.get(name) != new.get(name)}
        if changed := sorted(different - {"trainer.max_epochs"}):
            raise ValueError(
                f"{folder} holds a run with another {', '.join(changed)}; repeat its settings to "
                "resume it, or choose a new folder, where model.pretrained= can start from it"
            )
    write_marker(folder / RUN_MARKER, hashes=hashes)
    write_text(folder / _CONFIG, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))


def _read_config(folder: Path) -> Any:
    return yaml.safe_load((folder / _CONFIG).read_bytes())


def _holds_run_config(folder: Path) -> bool:
    try:
        settings = _read_config(folder)
        is_ours = settings["downscaler"]["_target_"].startswith("torchevdown.")
        return is_ours and "pretrain_rate" in settings["model"]
    except OSError, yaml.YAMLError, LookupError, TypeError, AttributeError:
        return False
