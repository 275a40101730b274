"""The folder that runs the layer with only NumPy and PyNN."""

from __future__ import annotations

import ast
import inspect
import json
import os
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from torchevdown._atomic import partial_name, publish
from torchevdown.export._nir import nir_file
from torchevdown.export._script import building, command, partition, simulators
from torchevdown.export._script import spec as spec_module
from torchevdown.export._script.spec import EventArrays, LayerSpec, Sizing
from torchevdown.export._sizing import size_for
from torchevdown.export._translate import arrays_of, spec_of
from torchevdown.methods import Method

_SCRIPT_HEAD = '''"""A spiking pooling layer from torchevdown. Needs only NumPy and a PyNN back end.

    python run.py spinnaker     # on the board that sPyNNaker is configured for
    python run.py nest

It reads network.json, network.npz and input.npz from its own folder, and writes output.npz.
"""'''


def write_folder(
    down: Method,
    events: Any,
    folder: str | os.PathLike[str],
    *,
    dt: int | None = None,
    burst: int | None = None,
    note: str = "",
    with_nir: bool | str = False,
) -> Path:
    """Write `run.py` and its data to a new folder, which appears whole or not at all.

    Args:
        down: The pool, as in `to_pynn`.
        events: The recording that the script will play.
        folder: It must not exist, and its parent must.
        dt: As in `to_pynn`.
        burst: As in `to_pynn`.
        note: Free text for `network.json`.
        with_nir: Add `network.nir`, for this target of `to_nir`. `True` is `"norse"`.

    Returns:
        The folder's path.

    Raises:
        TypeError: `down` is not a spiking pool.
        ValueError: An argument is out of range, or NIR cannot carry the pool.
        OSError: The folder exists, or cannot be written.
    """
    folder, spec = Path(folder), spec_of(down, dt)
    arrays, _ = arrays_of(events, down.grid)
    sizing = size_for(spec, partition.partition_for(spec, spinnaker=True), arrays, burst)
    files = {"run.py": script().encode()}
    if with_nir:
        target = with_nir if isinstance(with_nir, str) else "norse"
        files["network.nir"] = nir_file(down, target, events)
    check_destination(folder)
    partial = partial_name(folder)
    partial.mkdir()
    try:
        save(partial, spec, arrays, sizing, note)
        for name, contents in files.items():
            (partial / name).write_bytes(contents)
        publish({path: path for path in partial.iterdir()})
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


def script() -> str:
    """The modules of `_script` as one file, so that it can be copied and run anywhere."""
    imports, bodies = set(), []
    for module in spec_module, partition, simulators, building, command:
        text = inspect.getsource(module)
        nodes = [n for n in ast.parse(text).body if isinstance(n, ast.Import | ast.ImportFrom)]
        imports |= {line for line in map(ast.unparse, nodes) if "torchevdown" not in line}
        body = "\n".join(text.splitlines()[nodes[-1].end_lineno :]).strip()
        bodies.append(f"# {module.__doc__}\n\n{body}")
    # Sorting puts `from __future__` first, where it must be.
    head = "\n".join([_SCRIPT_HEAD, "", *sorted(imports)])
    return "\n\n\n".join([head, *bodies, 'if __name__ == "__main__":\n    main()\n'])


def save(
    folder: Path, spec: LayerSpec, events: EventArrays, sizing: Sizing, note: str = ""
) -> None:
    """Write what `command.load_folder` reads."""
    arrays: dict[str, Any] = {n: v for n, v in vars(spec).items() if isinstance(v, np.ndarray)}
    settings = {
        "format": command.FORMAT_VERSION,
        "note": note,
        "network": {name: value for name, value in vars(spec).items() if name not in arrays},
        "sizing": asdict(sizing),
    }
    text = json.dumps(settings, indent=2) + "\n"
    (folder / command.SETTINGS_FILE).write_text(text, encoding="utf-8")
    np.savez_compressed(folder / command.ARRAYS_FILE, **arrays)
    command.save_events(folder / command.INPUT_FILE, events, len(spec.column_of), len(spec.row_of))
