"""`python train.py` and `torchevdown train`."""

import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from torchevdown.presets import CONFIGS, register_with_hydra

_MISTAKES = HydraException, OmegaConfBaseException, ValueError, TypeError, OSError, ImportError


def launch(task: Callable[[DictConfig], object], config_name: str) -> None:
    """Run a Hydra task, and report a user's mistake as one line. HYDRA_FULL_ERROR=1 shows all."""
    register_with_hydra()
    # The method checks the names of its settings, so Hydra need not know which a config lists.
    sys.argv[1:] = [re.sub(r"^\+?(?=downscaler\.\w)", "++", word) for word in sys.argv[1:]]
    wants_traceback = os.environ.get("HYDRA_FULL_ERROR") == "1"
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, in place of printing several lines.
    try:
        # One of Hydra 1.3's help texts is no string, which argparse has come to refuse.
        with mock.patch("argparse.ArgumentParser._check_help"):
            hydra.main(str(CONFIGS), config_name, version_base="1.3")(task)()
    except _MISTAKES as error:
        if wants_traceback:
            raise
        cause = str(error).partition("Config search path")[0].partition("    full_key")[0]
        sys.exit(f"error: {' '.join(cause.split())}")
    finally:
        os.environ["HYDRA_FULL_ERROR"] = str(int(wants_traceback))


def _train(config: DictConfig) -> float | None:
    from lightning.pytorch.utilities import rank_zero_only

    from torchevdown.training._outputs import summary
    from torchevdown.training._run import run

    job = HydraConfig.get()
    if job.mode == RunMode.MULTIRUN and config.model.get("pretrain_dir", "") is None:
        config.model.pretrain_dir = job.sweep.dir
    folder = Path(job.runtime.output_dir)
    result = run(config, folder)
    rank_zero_only(print)(f"\n{summary(result, folder)}")
    return result["validation_accuracy"]  # What an optimising sweeper may choose by.


def main() -> None:
    launch(_train, "train")
