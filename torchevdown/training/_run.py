"""One run: downscale, start a classifier, train it, test it."""

import math
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from torchevdown._arguments import number, whole_number
from torchevdown._downscalers import Downscaler
from torchevdown.presets import build_downscaler
from torchevdown.training._augmentation import Augmentation
from torchevdown.training._checkpoints import CHECKPOINT, load_checkpoint, store_downscaler
from torchevdown.training._data_module import EventData, is_learned
from torchevdown.training._fitting import fit, quiet_lightning, trained_history
from torchevdown.training._module import TrainingModule
from torchevdown.training._outputs import describe_model, result_of, write_outputs
from torchevdown.training._processes import Processes
from torchevdown.training._run_folder import claim
from torchevdown.training._settings import network_class, plain, refuse_unknown, source_hash
from torchevdown.training._splits import Splits
from torchevdown.training._start import starting_classifier
from torchevdown.training._store import SampleStore

# `trainer.max_epochs=null` shows the network about this many samples, within these epochs.
_SAMPLES_SHOWN, _FEWEST_EPOCHS, _MOST_EPOCHS = 20_000, 5, 40


def run(
    config: DictConfig, folder: Path, *, pictures: bool = True, store: SampleStore | None = None
) -> dict[str, Any]:
    """Do the run of a `train` config in `folder`, or finish it. Returns its `result.json`.

    `store` holds the config's data, if it is already open.
    """
    settings = plain(config)
    refuse_unknown(settings, "train")
    check_numbers(settings)
    return _run(settings, folder, pictures, store)


def check_numbers(settings: dict[str, Any]) -> None:
    model = settings["model"]
    counts = {
        "seed": settings.get("seed", 0),
        "trainer.max_epochs": settings["trainer"]["max_epochs"] or 0,
        "model.pretrain_epochs": model.get("pretrain_epochs", 0),
        "data.num_workers": settings["data"]["num_workers"],
    }
    for name, value in counts.items():
        whole_number(name, value, 0, 2**32 - 1)
    for name in ("pretrain_rate", "learning_rate", "downscaler_rate", "weight_decay"):
        number(f"model.{name}", model.get(name, 0), 0, 10)
    Augmentation.from_config(settings["data"]["augment"])


def epoch_count(settings: dict[str, Any], splits: Splits) -> int:
    if (given := settings["trainer"]["max_epochs"]) is not None:
        return given
    return min(max(math.ceil(_SAMPLES_SHOWN / len(splits.training)), _FEWEST_EPOCHS), _MOST_EPOCHS)


@quiet_lightning()
def _run(
    settings: dict[str, Any], own_folder: Path, pictures: bool, store: SampleStore | None = None
) -> dict[str, Any]:
    own_class = network_class(settings["model"])
    processes = Processes(settings["trainer"])
    if not processes.are_started:
        return processes.start(partial(_run, settings, own_folder, pictures))
    processes.connect()
    # Under a launcher, each process has named a folder by its own clock.
    folder, settings = processes.on_first(lambda: (own_folder, settings))
    if folder.resolve() != own_folder.resolve():
        with suppress(OSError):
            own_folder.rmdir()

    store = store or SampleStore(settings["data"], processes.on_this_machine)
    splits = Splits(settings["data"], store)
    fresh = build_downscaler(settings["downscaler"], store.sensor_size)
    epochs, keep = epoch_count(settings, splits), settings["downscaler"].get("keep")
    hashes = {
        "set of test samples": store.fingerprint(splits.test),
        "version of the network's source file": source_hash(own_class),
    }
    if epochs > 0:
        hashes["set of training samples"] = store.fingerprint(splits.training)
    processes.on_first(partial(claim, folder, settings, hashes))
    speaks = settings["trainer"]["enable_progress_bar"] and processes.is_first
    if speaks and store.notes:
        print(*store.notes, sep="\n")

    def calibrated(downscaler: Downscaler = fresh) -> Downscaler:
        if keep is not None:
            downscaler.calibrate(splits.calibration_samples(), keep=keep)
        return downscaler

    model, seed = settings["model"], settings["seed"]
    if epochs_done := len(trained_history(folder)):
        classifier = load_checkpoint(folder, own_class)
    else:
        shared = {"model": model | {"pretrain_dir": model.get("pretrain_dir") or folder}}
        classifier = starting_classifier(settings | shared, splits, calibrated, processes)
    if speaks and epochs_done:
        print(f"{folder} holds {epochs_done} epochs of this run already")
    if speaks and epochs > epochs_done:
        print(f"Training on {classifier.downscaler}", flush=True)
    module = TrainingModule(
        classifier, model["learning_rate"], seed, model["downscaler_rate"], keep,
        model.get("weight_decay", 0),
    )  # fmt: skip
    data = EventData(splits, classifier, seed)
    trainer = fit(module, data, folder, settings["trainer"] | {"max_epochs": epochs})
    if is_learned(classifier.downscaler) and module.history:
        calibrated(classifier.downscaler)
        # The checkpoint of the last epoch has the weight from before that.
        processes.on_first(partial(store_downscaler, folder, classifier.downscaler))
    trainer.test(module, datamodule=data, verbose=False)
    if not module.history:
        trainer.save_checkpoint(folder / CHECKPOINT, weights_only=True)

    result = result_of(module, splits, seed, describe_model(model, store))
    processes.on_first(partial(write_outputs, folder, result, module, splits, pictures))
    return result
