"""The classifier that a run starts from."""

import copy
import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

from torchevdown._downscalers import Downscaler
from torchevdown.presets import build_downscaler, method_settings
from torchevdown.slayer import (
    Network,
    SpikeBatch,
    build_network,
    load_published,
    scale_to_data,
    transfer,
)
from torchevdown.training._checkpoints import CHECKPOINT, load_checkpoint
from torchevdown.training._classifier import Classifier
from torchevdown.training._cnn import FrameNetwork
from torchevdown.training._data_module import EventData
from torchevdown.training._fitting import fit
from torchevdown.training._module import TrainingModule
from torchevdown.training._processes import Processes
from torchevdown.training._settings import decisive, network_class, short_hash
from torchevdown.training._splits import Splits
from torchevdown.training._store import SampleStore

_EXAMPLES = 32
_FRAME_MS, _MOST_FRAMES = 50, 16
# From this many pixels on, a dense first layer is too large.
_PIXELS_FOR_CONVOLUTIONS = 128 * 128
_ONLY_FOR_FINE_TUNING = (
    "downscaler.",
    "model.learning_rate",
    "model.downscaler_rate",
    "trainer.max_",
)


def slayer_kind(model: Mapping[str, Any], store: SampleStore) -> str:
    is_large = math.prod(store.sensor_size) >= _PIXELS_FOR_CONVOLUTIONS
    return model["kind"] or ("gesture" if is_large else "nmnist")


def frame_count(model: Mapping[str, Any], store: SampleStore) -> int:
    usual = min(max(round(store.steps / _FRAME_MS), 2), _MOST_FRAMES)
    return usual if model["frames"] is None else model["frames"]


def starting_classifier(
    settings: dict[str, Any],
    splits: Splits,
    calibrated: Callable[[], Downscaler],
    processes: Processes,
) -> Classifier:
    """SLAYER starts from a network at full resolution. A network on frames starts anew."""
    model, store = settings["model"], splits.store
    own_class, source = network_class(model), None
    if model["pretrained"] is not None:
        source = _given(Path(model["pretrained"]).expanduser(), own_class, store)
    elif own_class is None:
        source = _pretrained(settings, splits, processes)
    if source is not None and _is_same_method(source, settings["downscaler"]):
        downscaler = copy.deepcopy(source.downscaler)
    else:
        downscaler = calibrated()
    network: Network | FrameNetwork
    if own_class is None:
        assert source is not None
        network = carried_network(source, downscaler, splits)
    else:
        torch.manual_seed(settings["seed"])
        size, frames = (downscaler.grid.width, downscaler.grid.height), frame_count(model, store)
        network = FrameNetwork(
            own_class, size, len(store.classes), store.steps, frames, model["options"]
        )
        if source is not None:
            _copy_weights(source.network, network)
    return Classifier(downscaler, network, store.classes, settings["downscaler"])


def carried_network(source: Classifier, downscaler: Downscaler, splits: Splits) -> Network:
    """The source's SLAYER network on `downscaler`'s output, with its drive restored."""
    assert isinstance(source.network, Network)
    steps = source.network.steps = splits.store.steps
    if repr(downscaler) == repr(source.downscaler) and all(
        map(
            torch.equal,
            downscaler.state_dict().values(),
            source.downscaler.state_dict().values(),
            strict=True,
        )
    ):
        return source.network
    old, new = source.downscaler.grid, downscaler.grid
    if new.width > old.width or new.height > old.height:
        raise ValueError(
            f"model.pretrained sees {old.width}x{old.height} cells, fewer than this downscaler's "
            f"{new.width}x{new.height}; start from a network at full resolution"
        )
    cells, is_seen = np.full((old.height, old.width), -1), old.cell_of_pixel() >= 0
    cells.ravel()[old.cell_of_pixel()[is_seen]] = new.cell_of_pixel()[is_seen]
    examples = splits.examples(max(4, _EXAMPLES * 300 // steps))
    small = [downscaler(events) for events in examples]
    after = SpikeBatch.from_events(small, (new.width, new.height), steps)
    return transfer(source.network, source.inputs(examples), after, cells)


def _is_same_method(source: Classifier, wanted: Mapping[str, Any]) -> bool:
    """Compares what the settings build, since an older checkpoint lists fewer of them."""
    size = source.downscaler.sensor_size
    old, new = ((repr(build_downscaler(s, size)), s.get("keep")) for s in (source.settings, wanted))
    return old == new


def _copy_weights(source: Network | FrameNetwork, network: FrameNetwork) -> None:
    if source.steps != network.steps:
        raise ValueError(f"model.pretrained sees {source.steps} ms; set data.steps={source.steps}")
    try:
        network.load_state_dict(source.state_dict())
    except RuntimeError as error:
        raise ValueError(f"model.pretrained does not fit this network: {error}") from error


def _given(path: Path, own_class: Any, store: SampleStore) -> Classifier:
    if not path.exists():
        raise FileNotFoundError(f"model.pretrained={path} does not exist")
    if path.is_dir() and not (path / CHECKPOINT).exists():
        source = _at_full_resolution(load_published(path), store)
    else:
        source = load_checkpoint(path, own_class)
    if isinstance(source.network, Network) != (own_class is None):
        remedy = "add model=cnn" if own_class is None else "leave out model=cnn"
        raise ValueError(f"{path} holds another kind of network; {remedy}")
    has = *source.downscaler.grid.sensor_size, source.network.classes
    needs = *store.sensor_size, len(store.classes)
    if has != needs:
        task = "a {}x{} sensor and {} classes".format
        raise ValueError(f"{path} is for {task(*has)}, but {store.name} has {task(*needs)}")
    return source


def _at_full_resolution(network: Network, store: SampleStore) -> Classifier:
    settings = method_settings("none")
    downscaler = build_downscaler(settings, network.sensor_size)
    return Classifier(downscaler, network, store.classes, settings)


def _pretrained(settings: dict[str, Any], splits: Splits, processes: Processes) -> Classifier:
    """Trained once for all the runs that share `model.pretrain_dir`."""
    model, store, seed = settings["model"], splits.store, settings["seed"]

    def untrained() -> Classifier:
        torch.manual_seed(seed)
        network = build_network(
            slayer_kind(model, store), sensor_size=store.sensor_size, classes=len(store.classes),
            hidden=model["hidden"], steps=store.steps, dropout=model["dropout"],
        )  # fmt: skip
        classifier = _at_full_resolution(network, store)
        scale_to_data(network, classifier.inputs(splits.examples(_EXAMPLES // 2)))
        return classifier

    if model["pretrain_epochs"] == 0:
        return untrained()
    key = {k: v for k, v in decisive(settings).items() if not k.startswith(_ONLY_FOR_FINE_TUNING)}
    name = f"full-resolution-{short_hash(key, store.fingerprint(splits.training))}"
    folder = Path(model["pretrain_dir"]).expanduser() / name
    folder.mkdir(parents=True, exist_ok=True)
    # The jobs of a sweep wait here for the first. The processes of one job go in together.
    with FileLock(folder / "lock") if processes.is_first else nullcontext():
        if not processes.on_first((folder / "done").exists):
            if settings["trainer"]["enable_progress_bar"] and processes.is_first:
                print("Training at full resolution", flush=True)
            classifier = untrained()
            module = TrainingModule(classifier, model["pretrain_rate"], seed)
            options = settings["trainer"] | {"max_epochs": model["pretrain_epochs"]}
            fit(module, EventData(splits, classifier, seed), folder, options)
            processes.on_first((folder / "done").touch)
    return load_checkpoint(folder)
