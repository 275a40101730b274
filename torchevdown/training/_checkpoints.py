"""Checkpoints. They hold tensors and plain values, and nothing they name is imported."""

import os
import pickle
from pathlib import Path
from typing import Any

import torch

from torchevdown._atomic import replacing
from torchevdown._downscalers import Downscaler
from torchevdown.presets import build_downscaler
from torchevdown.slayer import Network, build_network
from torchevdown.training._classifier import FORMAT_VERSION, Classifier
from torchevdown.training._cnn import CNN, KIND, FrameNetwork, class_name

CHECKPOINT = "model.ckpt"


def read_checkpoint(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Of a run's folder or its file. A file that holds code is refused, and never run."""
    path = Path(path, CHECKPOINT) if Path(path).is_dir() else path
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        version = checkpoint["torchevdown"]["format_version"]
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError) as error:
        raise ValueError(f"{path} is not a whole torchevdown checkpoint") from error
    if version != FORMAT_VERSION:
        raise ValueError(f"{path} has checkpoint format {version}; upgrade torchevdown to read it")
    return checkpoint


def load_checkpoint(
    path: str | os.PathLike[str], network: type[torch.nn.Module] | None = None
) -> Classifier:
    """Load a trained classifier. No code from the file is run, and nothing it names is imported.

    Args:
        path: A run's folder, or its `model.ckpt`.
        network: Your own class, if the run had one as `model._target_`.

    Returns:
        The classifier, on the CPU and in evaluation mode.

    Raises:
        FileNotFoundError: If there is no such file.
        ValueError: If the file is damaged or from a newer version, or if `network` is missing or
            does not fit the weights.
    """
    checkpoint = read_checkpoint(path)
    stored = checkpoint["torchevdown"]
    with torch.random.fork_rng(devices=[]):
        built = _network(path, stored["network"], network)
    try:
        built.load_state_dict(_state_of("network", checkpoint))
    except RuntimeError as error:
        raise ValueError(f"the weights in {path} do not fit the network: {error}") from error
    downscaler = _downscaler(checkpoint)
    return Classifier(downscaler, built, stored["classes"], stored["downscaler"]).eval()


def load_downscaler(path: str | os.PathLike[str]) -> Downscaler:
    """Load only the downscaler of a run, whatever its network was.

    Args:
        path: A run's folder, or its `model.ckpt`.

    Returns:
        The downscaler, as it was calibrated or trained.

    Raises:
        FileNotFoundError: If there is no such file.
        ValueError: If the file is damaged or from a newer version.
    """
    return _downscaler(read_checkpoint(path)).eval()


def store_downscaler(folder: Path, downscaler: Downscaler) -> None:
    """Replace the downscaler's values in a run's checkpoint."""
    checkpoint = read_checkpoint(folder)
    checkpoint["state_dict"].update(downscaler.state_dict(prefix="classifier.downscaler."))
    write_checkpoint(folder / CHECKPOINT, checkpoint)


def write_checkpoint(path: Path, checkpoint: dict[str, Any]) -> None:
    with replacing(path) as partial:
        torch.save(checkpoint, partial)


def _downscaler(checkpoint: dict[str, Any]) -> Downscaler:
    stored = checkpoint["torchevdown"]
    downscaler = build_downscaler(stored["downscaler"], stored["sensor_size"])
    downscaler.load_state_dict(_state_of("downscaler", checkpoint))
    return downscaler


def _network(path: object, config: dict[str, Any], given: type | None) -> Network | FrameNetwork:
    if config["kind"] != KIND:
        if given is not None:
            raise ValueError(f"{path} holds a SLAYER network, not a {class_name(given)}")
        return build_network(**config)
    if given is None and config["name"] != class_name(CNN):
        raise ValueError(
            f"{path} holds a {config['name']}; import that class yourself, and pass it as "
            "load_checkpoint(path, network=...), or to a run as model=cnn model._target_=..."
        )
    arguments = (config[name] for name in ("sensor_size", "classes", "steps", "frames", "options"))
    return FrameNetwork(given or CNN, *arguments)


def _state_of(part: str, checkpoint: dict[str, Any]) -> dict[str, Any]:
    state = {key.removeprefix("classifier."): v for key, v in checkpoint["state_dict"].items()}
    prefix = f"{part}."
    return {key.removeprefix(prefix): v for key, v in state.items() if key.startswith(prefix)}
