"""The folder that runs the layer with only NumPy and PyNN."""

from __future__ import annotations

import json
import os
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from torchevdown.atomic import partial_name
from torchevdown.export import standalone
from torchevdown.export.nir_graph import nir_file
from torchevdown.export.sizing import size_for
from torchevdown.export.standalone import Network, Recording, Sizing
from torchevdown.export.translate import network_of, recording_of

if TYPE_CHECKING:
    from torchevdown import LIFPool


def write_folder(
    down: LIFPool,
    events: Any,
    folder: str | os.PathLike[str],
    *,
    burst: int | None = None,
    note: str = "",
    with_nir: bool = False,
) -> Path:
    """Write `run.py` and its data to a new folder, which appears whole or not at all.

    `burst` is as in `to_pynn`. `note` is free text for `network.json`. `with_nir` adds
    `to_nir`'s graph as `network.nir`.
    """
    folder, network = Path(folder), network_of(down)
    recording, _ = recording_of(events, down.grid)
    sizing = size_for(network, recording, burst)
    files = {"run.py": Path(standalone.__file__).read_bytes()}
    if with_nir:
        files["network.nir"] = nir_file(down)
    check_destination(folder)
    partial = partial_name(folder)
    partial.mkdir()
    try:
        save(partial, network, recording, sizing, note)
        for name, contents in files.items():
            (partial / name).write_bytes(contents)
        for path in partial.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        partial.rename(folder)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return folder


def check_destination(folder: Path) -> None:
    if os.path.lexists(folder):
        raise FileExistsError(f"{folder} exists already, and may hold results; name a new folder")
    if not folder.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {folder.parent} to hold {folder.name}")


def save(
    folder: Path, network: Network, recording: Recording, sizing: Sizing, note: str = ""
) -> None:
    """Write what `standalone.load` reads."""
    arrays: dict[str, Any] = {n: v for n, v in vars(network).items() if isinstance(v, np.ndarray)}
    settings = {
        "format": standalone.FORMAT_VERSION,
        "note": note,
        "network": {name: value for name, value in vars(network).items() if name not in arrays},
        "sizing": asdict(sizing),
    }
    text = json.dumps(settings, indent=2) + "\n"
    (folder / standalone.SETTINGS_FILE).write_text(text, encoding="utf-8")
    np.savez_compressed(folder / standalone.ARRAYS_FILE, **arrays)
    sensor_size = len(network.column_of), len(network.row_of)
    standalone.save_events(folder / standalone.INPUT_FILE, recording, *sensor_size)
