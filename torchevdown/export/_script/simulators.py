"""Loading and starting a PyNN back end."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# Each back end's module, and its packages: this script also runs where torchevdown is absent.
SIMULATORS = {
    "nest": ("pyNN.nest", "PyNN nest-simulator"),
    "spinnaker": ("spynnaker.pyNN", "sPyNNaker"),
}
LONGEST_DELAY_STEPS = 100


def load_simulator(name: str) -> Any:
    try:
        with warnings.catch_warnings():
            # PyNN tries to compile NEST models that this network does not use.
            warnings.filterwarnings("ignore", module=r"pyNN\.nest\.simulator")
            return importlib.import_module(SIMULATORS[name][0])
    except ModuleNotFoundError as error:
        raise ImportError(missing_extra(error.name, name)) from error


def missing_extra(module: str | None, simulator: str) -> str:
    return f"{module} is not installed; run: pip install {SIMULATORS[simulator][1]}"


def is_spinnaker(sim: Any) -> bool:
    return sim.__name__ in ("spynnaker.pyNN", "pyNN.spiNNaker")


def is_nest(sim: Any) -> bool:
    return sim.__name__ == "pyNN.nest"


def refuse_virtual_board(sim: Any) -> None:
    if is_spinnaker(sim):
        from spinn_utilities.config_holder import get_config_bool

        if get_config_bool("Machine", "virtual_board"):
            raise RuntimeError(
                "sPyNNaker is configured for a virtual board, which simulates nothing; configure "
                "a real one, run on NEST, or use torchevdown.export.predict_board"
            )


def start_simulation(sim: Any, dt: int, setup: Mapping[str, Any] | None = None) -> None:
    """`setup` holds further arguments of `sim.setup`."""
    settings: dict[str, Any] = {"timestep": dt / 1000, "min_delay": dt / 1000}
    if is_spinnaker(sim):
        _require_spinnaker_configuration()
    else:
        settings["max_delay"] = LONGEST_DELAY_STEPS * dt / 1000
    if is_nest(sim):
        # Off the grid, IF_curr_exp becomes another model.
        settings["spike_precision"] = "on_grid"
    sim.setup(**{**settings, **(setup or {})})


def _require_spinnaker_configuration() -> None:
    """Finding none, sPyNNaker would write a file into the home folder before it gave up."""
    import appdirs

    folders = appdirs.site_config_dir(), appdirs.user_config_dir(), Path.home()
    if not any(Path(folder, ".spynnaker.cfg").is_file() for folder in folders):
        raise RuntimeError(
            "sPyNNaker has no configuration; name your board in ~/.spynnaker.cfg, under [Machine], "
            "with machine_name and version"
        )
