"""The classifier that a run starts from: given, or trained once at full resolution."""

import hashlib
import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from lightning.pytorch.utilities import rank_zero_only
from omegaconf import DictConfig, OmegaConf

from torchevdown.downscalers.base import Downscaler
from torchevdown.presets import build_downscaler, method_settings
from torchevdown.slayer import (
    Network,
    SpikeBatch,
    build_network,
    load_published,
    scale_to_data,
    transfer,
)
from torchevdown.training._classifier import CHECKPOINT, Classifier, load_checkpoint
from torchevdown.training._data_module import EventData
from torchevdown.training._fitting import fit
from torchevdown.training._module import FineTuning
from torchevdown.training._splits import Splits

_EXAMPLES = 32


def source_classifier(config: DictConfig, splits: Splits, folder: Path) -> Classifier:
    if config.model.pretrained is None:
        return _pretrained(config, splits, folder)
    path = Path(config.model.pretrained).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"model.pretrained={path} does not exist")
    if path.is_dir() and not (path / CHECKPOINT).exists():
        source = _at_full_resolution(load_published(path), splits)
    else:
        source = load_checkpoint(path)
    has = *source.downscaler.grid.sensor_size, source.network.classes
    needs = *splits.sensor_size, len(splits.classes)
    if has != needs:
        task = "a {}x{} sensor and {} classes".format
        raise ValueError(f"{path} is for {task(*has)}, but {splits.name} has {task(*needs)}")
    return source


def carried_network(source: Classifier, downscaler: Downscaler, splits: Splits) -> Network:
    """The source's network on `downscaler`'s output, with its drive restored."""
    source.network.steps = splits.steps
    if repr(downscaler) == repr(source.downscaler) and all(
        map(torch.equal, downscaler.state_dict().values(), source.downscaler.state_dict().values())
    ):
        return source.network
    old, new = source.downscaler.grid, downscaler.grid
    if new.width > old.width or new.height > old.height:
        raise ValueError(
            f"model.pretrained sees {old.width}x{old.height} cells, fewer than this downscaler's "
            f"{new.width}x{new.height}; start from a network at full resolution"
        )
    cells = np.zeros((old.height, old.width), np.int64)
    cells.ravel()[old.cell_of_pixel()] = new.cell_of_pixel()
    examples = splits.examples(max(4, _EXAMPLES * 300 // splits.steps))
    small = [downscaler(events) for events in examples]
    after = SpikeBatch.from_events(small, (new.width, new.height), splits.steps)
    return transfer(source.network, source.spikes(examples), after, cells)


def _at_full_resolution(network: Network, splits: Splits) -> Classifier:
    settings = method_settings("none")
    return Classifier(
        build_downscaler(settings, network.sensor_size), network, splits.classes, settings
    )


def _pretrained(config: DictConfig, splits: Splits, shared_folder: Path) -> Classifier:
    model = config.model
    folder = shared_folder / f"full-resolution-{_key(config, splits)}"
    folder.mkdir(parents=True, exist_ok=True)
    # The jobs of a sweep wait here for the first. The processes of one job go in together.
    with rank_zero_only(FileLock)(folder / "lock") or nullcontext():
        if not (folder / "done").exists():
            torch.manual_seed(config.seed)
            network = build_network(
                model.kind, sensor_size=splits.sensor_size, classes=len(splits.classes),
                hidden=model.hidden, steps=splits.steps, dropout=model.dropout,
            )  # fmt: skip
            classifier = _at_full_resolution(network, splits)
            scale_to_data(network, classifier.spikes(splits.examples(_EXAMPLES // 2)))
            if model.pretrain_epochs == 0:
                return classifier
            if config.trainer.enable_progress_bar:
                rank_zero_only(print)("Training at full resolution")
            module = FineTuning(classifier, model.pretrain_rate, config.seed)
            data = EventData(splits, classifier.downscaler, config.seed)
            fit(module, data, folder, {**config.trainer, "max_epochs": model.pretrain_epochs})
            (folder / "done").touch()
    return load_checkpoint(folder)


def _key(config: DictConfig, splits: Splits) -> str:
    """Covers the data, and every setting but those that are known not to matter."""
    settings = OmegaConf.to_container(config, resolve=True)
    assert isinstance(settings, dict)
    ignored = {
        "data": ("root", "download", "num_workers", "memory_gb"),
        "model": ("pretrain_dir", "learning_rate", "downscaler_rate"),
        "trainer": ("max_epochs", "enable_progress_bar"),
    }
    groups = [{k: v for k, v in settings[g].items() if k not in ignored[g]} for g in ignored]
    text = json.dumps([config.seed, splits.fingerprint(), groups], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
