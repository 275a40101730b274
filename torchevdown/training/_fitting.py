"""A Lightning trainer that leaves a whole checkpoint after each epoch, and resumes from it."""

import logging
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lightning
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from torchevdown.training._checkpoints import CHECKPOINT, read_checkpoint, write_checkpoint
from torchevdown.training._data_module import EventData
from torchevdown.training._module import TrainingModule


class _AtomicCheckpoints(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        write_checkpoint(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(path)


class _LineEachEpoch(lightning.Callback):
    """In place of progress bars, where the output is not a terminal."""

    def on_save_checkpoint(self, trainer: lightning.Trainer, module: Any, _: Any) -> None:
        # At a callback's own end of the epoch, the module has not yet added the epoch's row.
        if module.history and trainer.is_global_zero:
            row = module.history[-1]
            scores = (f"{k.replace('_', ' ')} {v:.1%}" for k, v in row.items() if "accuracy" in k)
            print(f"Epoch {row['epoch']} of {trainer.max_epochs}: {', '.join(scores)}", flush=True)


def trained_history(folder: Path) -> list[dict[str, float]]:
    """A row for each epoch in the folder's checkpoint. A run that only evaluated has none."""
    return read_checkpoint(folder).get("history", []) if (folder / CHECKPOINT).exists() else []


def fit(
    module: TrainingModule, data: EventData, folder: Path, options: Mapping[str, Any]
) -> lightning.Trainer:
    """Train for `options["max_epochs"]` in all, counting those in `folder`'s checkpoint."""
    path, shows_progress = folder / CHECKPOINT, options.get("enable_progress_bar", True)
    has_bars = shows_progress and sys.stdout.isatty()
    lines = [_LineEachEpoch()] if shows_progress and not has_bars else []
    each_epoch = ModelCheckpoint(
        folder, path.stem, save_on_train_epoch_end=True, enable_version_counter=False
    )
    defaults: dict[str, Any] = {
        "logger": False,
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
        "default_root_dir": folder,
        "use_distributed_sampler": False,
    }
    trainer = lightning.Trainer(
        **{**defaults, **options, "enable_progress_bar": has_bars},
        callbacks=[each_epoch, *lines],
        plugins=[_AtomicCheckpoints()],
    )
    module.history = trained_history(folder)
    if len(module.history) < options["max_epochs"]:
        trainer.fit(module, datamodule=data, ckpt_path=path if module.history else None)
    return trainer


@contextmanager
def quiet_lightning() -> Iterator[None]:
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
