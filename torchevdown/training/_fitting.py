"""A Lightning trainer that leaves a whole checkpoint after each epoch, and resumes from it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from torchevdown.atomic import replacing
from torchevdown.training._classifier import CHECKPOINT, read_checkpoint
from torchevdown.training._data_module import EventData
from torchevdown.training._module import FineTuning


class _WholeCheckpoints(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        with replacing(Path(path)) as partial:
            torch.save(checkpoint, partial)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(path)


def fit(
    module: FineTuning, data: EventData, folder: Path, options: Mapping[str, Any]
) -> lightning.Trainer:
    """Train for `options["max_epochs"]` in all, counting those in `folder`'s checkpoint."""
    path = folder / CHECKPOINT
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
        **defaults | dict(options), callbacks=[each_epoch], plugins=[_WholeCheckpoints()]
    )
    # A run that only evaluated has nothing to resume.
    can_resume = path.exists() and read_checkpoint(path).get("optimizer_states")
    if can_resume or trainer.max_epochs != 0:
        trainer.fit(module, datamodule=data, ckpt_path=path if can_resume else None)
    return trainer
