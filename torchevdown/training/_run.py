"""One run of the paper's experiment: downscale, carry the weights over, fine-tune, test."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.utilities import rank_zero_only
from omegaconf import DictConfig, OmegaConf

from torchevdown.arguments import number, whole_number
from torchevdown.atomic import write_text
from torchevdown.presets import build_downscaler
from torchevdown.training import _outputs as outputs
from torchevdown.training._classifier import CHECKPOINT, Classifier
from torchevdown.training._data_module import EventData, is_learned
from torchevdown.training._fitting import fit
from torchevdown.training._module import FineTuning
from torchevdown.training._pretraining import carried_network, source_classifier
from torchevdown.training._splits import Splits

_CALIBRATION_SAMPLES = 200
# A stopped run may go on with other values of these.
_FREE_ON_RESUMING = (
    "trainer.max_epochs", "trainer.enable_progress_bar", "data.root", "data.download",
    "data.num_workers", "data.memory_gb",
)  # fmt: skip


def run(config: DictConfig, folder: Path, *, pictures: bool = True) -> dict[str, Any]:
    """Do the run of a `train` config in `folder`, or finish it. Returns its `result.json`."""
    _check_numbers(config)
    splits = Splits(config.data)
    settings: Any = OmegaConf.to_container(config.downscaler, resolve=True)
    downscaler, keep = build_downscaler(settings, splits.sensor_size), settings.get("keep")
    only_evaluates = config.trainer.max_epochs == 0
    # Missing files are reported now, not after training.
    _ = only_evaluates or splits.training, splits.test
    _claim(folder, config)

    def calibrate() -> None:
        if keep is not None:
            downscaler.calibrate(splits.examples(_CALIBRATION_SAMPLES), keep=keep)

    with _quiet_lightning():
        source = source_classifier(config, splits, Path(config.model.pretrain_dir or folder))
        if source.settings == settings:
            downscaler = copy.deepcopy(source.downscaler)
        else:
            calibrate()
        network = carried_network(source, downscaler, splits)
        classifier = Classifier(downscaler, network, splits.classes, settings)
        model = config.model
        module = FineTuning(
            classifier, model.learning_rate, config.seed, model.downscaler_rate, keep
        )
        data = EventData(splits, downscaler, config.seed)
        if config.trainer.enable_progress_bar and not only_evaluates:
            rank_zero_only(print)(f"Fine-tuning on {downscaler}")
        trainer = fit(module, data, folder, config.trainer)
        if is_learned(downscaler) and not only_evaluates:
            calibrate()
            # The checkpoint of the last epoch has the weight from before that.
            trainer.save_checkpoint(folder / CHECKPOINT, weights_only=False)
        trainer.test(module, datamodule=data, verbose=False)
        if not module.history:
            trainer.save_checkpoint(folder / CHECKPOINT, weights_only=True)

    result = outputs.result_of(module, splits, config.seed)
    if trainer.is_global_zero:
        outputs.write_all(folder, result, module, splits, pictures)
    return result


def _check_numbers(config: DictConfig) -> None:
    for name in ("seed", "trainer.max_epochs", "model.pretrain_epochs", "data.num_workers"):
        whole_number(name, OmegaConf.select(config, name), 0, 2**32 - 1)
    for name in ("pretrain_rate", "learning_rate", "downscaler_rate"):
        number(f"model.{name}", config.model[name], 0, 10)


def _claim(folder: Path, config: DictConfig) -> None:
    """Record the config, unless the folder holds the checkpoint of a different run."""
    path = folder / "config.yaml"
    if path.exists() and (folder / CHECKPOINT).exists():
        old, new = (dict(_flattened(each)) for each in (OmegaConf.load(path), config))
        different = {name for name in old | new if old.get(name) != new.get(name)}
        if changed := sorted(different.difference(_FREE_ON_RESUMING)):
            raise ValueError(
                f"{folder} holds a run with another {', '.join(changed)}; repeat its settings to "
                "resume it, or choose a new folder"
            )
    rank_zero_only(write_text)(path, OmegaConf.to_yaml(config, resolve=True))


def _flattened(config: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in config.items():
        if isinstance(value, DictConfig):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Its advice is for other set-ups than this one."""
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        for advice in (
            "does not have many workers", "exists and is not empty", "is zero", "LeafSpec",
            "DistributedSampler with the dataloaders",
        ):  # fmt: skip
            warnings.filterwarnings("ignore", f".*{advice}")
        try:
            for logger in loggers:
                logger.setLevel(logging.WARNING)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
