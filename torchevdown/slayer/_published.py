"""slayerPytorch's published weights, which are text files of one number a line."""

from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from torchevdown.slayer._layers import Conv, Dense
from torchevdown.slayer._networks import Network, build_network

_FILES = {
    "nmnist": ("NMNISTFc1.txt", "NMNISTFc2.txt"),
    "gesture": ("conv1.txt", "conv2.txt", "fc1.txt", "fc2.txt"),
}


def load_published(folder: str | PathLike[str]) -> Network:
    """Load the N-MNIST or gesture network of one of slayerPytorch's `TrainedFull` folders.

    Args:
        folder: It holds the text files of the weights.

    Returns:
        The network, in evaluation mode.

    Raises:
        FileNotFoundError, ValueError: A file is missing, or does not hold those weights.
    """
    folder = Path(folder)
    for kind, names in _FILES.items():
        if all((folder / name).is_file() for name in names):
            network = build_network(kind)
            weighted = [layer for layer in network.layers if isinstance(layer, Conv | Dense)]
            for layer, name in zip(weighted, names, strict=True):
                layer.weight.detach().copy_(_read_weight(folder / name, layer))
            return network.eval()
    expected = " or ".join(f"[{', '.join(names)}]" for names in _FILES.values())
    raise FileNotFoundError(f"{folder} is not a slayerPytorch weight folder: it needs {expected}")


def _read_weight(path: Path, layer: Conv | Dense) -> Tensor:
    try:
        values = torch.from_numpy(np.loadtxt(path, np.float32, ndmin=1))
    except ValueError as error:
        raise ValueError(f"{path} is not a text file of numbers: {error}") from None
    if values.numel() != layer.weight.numel():
        raise ValueError(f"{path} holds {values.numel()} weights, not {layer.weight.numel()}")
    if not values.isfinite().all():
        raise ValueError(f"{path} holds weights that are not finite")
    if isinstance(layer, Conv):
        return values.reshape(layer.weight.shape)
    height, width, channels = layer.in_shape
    return values.reshape(-1, channels, height, width).permute(2, 3, 1, 0)
