"""Ordinary networks, which see events as frames."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from torchevdown._arguments import whole_number

KIND = "frames"
_WIDEST_FEATURE_MAP = 48


class CNN(nn.Module):
    """The network of `model=cnn`: four convolutions, an average over the image, a linear layer.

    The first convolution's stride grows with the image, so a large sensor stays affordable.

    Args:
        input_shape: `(channels, height, width)` of a sample.
        classes: How many there are.
        width: The channels of the first convolution. The others have 2, 4 and 4 times as many.

    Raises:
        ValueError: If `width` is not a positive whole number.

    Shape:
        - Input: `[batch, *input_shape]`
        - Output: logits `[batch, classes]`
    """

    def __init__(self, input_shape: Sequence[int], classes: int, width: int = 16) -> None:
        super().__init__()
        channels, *sides = input_shape
        width = whole_number("width", width, 1, 1024)
        first_stride = math.ceil(max(sides) / _WIDEST_FEATURE_MAP)
        layers: list[nn.Module] = []
        for multiple, stride in ((1, first_stride), (2, 2), (4, 2), (4, 2)):
            reach = max(1, stride // 2)
            conv = nn.Conv2d(channels, multiple * width, 2 * reach + 1, stride, reach, bias=False)
            channels = conv.out_channels
            layers += [conv, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
        self.features = nn.Sequential(*layers)
        self.head = nn.Linear(channels, classes)

    def forward(self, frames: Tensor) -> Tensor:
        features = self.features(frames.contiguous(memory_format=torch.channels_last))
        return self.head(features.mean((2, 3)))


def class_name(network_class: Any) -> str:
    if network_class is CNN:
        return "torchevdown.training.CNN"
    return f"{network_class.__module__}.{network_class.__qualname__}"


class FrameNetwork(nn.Module):
    """Any `Net(input_shape=, classes=)`, with the attributes that a run needs of a network.

    Shape:
        - Input: event counts `[batch, 2 * frames, height, width]`. `module` gets `log(1 + count)`.
        - Output: logits `[batch, classes]`
    """

    def __init__(
        self,
        network_class: Any,
        sensor_size: Sequence[int],
        classes: int,
        steps: int,
        frames: int,
        options: Mapping[str, Any],
    ) -> None:
        super().__init__()
        width, height = sensor_size[:2]
        self.sensor_size, self.classes, self.steps = (width, height, 2), classes, steps
        self.frames, self.options = whole_number("model.frames", frames, 1, steps), dict(options)
        self.name, shape = class_name(network_class), (2 * self.frames, height, width)
        try:
            self.module = network_class(input_shape=shape, classes=classes, **options)
        except TypeError as error:
            arguments = "".join(f", {key}={value!r}" for key, value in options.items())
            call = f"{self.name}(input_shape={shape}, classes={classes}{arguments})"
            raise TypeError(f"{call} failed: {error}") from error
        if not isinstance(self.module, nn.Module):
            raise TypeError(f"{self.name} is not a torch.nn.Module")
        self._try_on(torch.zeros(2, *shape))

    @property
    def config(self) -> dict[str, Any]:
        names = "name", "sensor_size", "classes", "steps", "frames", "options"
        return {"kind": KIND} | {name: getattr(self, name) for name in names}

    def forward(self, counts: Tensor) -> Tensor:
        return self.module(counts.log1p())

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, labels)

    @torch.no_grad()
    def _try_on(self, counts: Tensor) -> None:
        """Reports a wrong shape before any training, and gives lazy layers their weights."""
        try:
            logits = self.eval()(counts)
        except RuntimeError as error:
            raise ValueError(
                f"{self.name} fails on frames {list(counts.shape)}: {error}"
            ) from error
        self.train()
        found = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        if found != [len(counts), self.classes]:
            raise ValueError(
                f"{self.name} must return logits [batch, {self.classes}], but gave {found} for "
                f"frames {list(counts.shape)}"
            )
