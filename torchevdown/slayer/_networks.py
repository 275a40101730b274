"""The classifiers of slayerPytorch's Loihi examples, for any sensor."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from torch import Tensor, nn

from torchevdown._arguments import one_of
from torchevdown.slayer._layers import Conv, Dense, Layer, Pool
from torchevdown.slayer._loss import spike_count_loss
from torchevdown.slayer._sparse import run_sparse
from torchevdown.slayer._spikes import Shape, SpikeBatch, as_count, shape_of_sensor

_GESTURE_GRID = 32


class Network(nn.Module, ABC):
    """Spikes in, spike counts out. The class is the output with the most spikes.

    `build_network(**network.config)` and the `state_dict` rebuild it.

    Args:
        sensor_size: `(width, height)` of the input.
        classes: How many there are.
        hidden: The neurons of the first dense layer.
        steps: The length of a sample in ms, to which the loss scales its targets.
        dropout: The probability that training silences an input for a whole sample.

    Raises:
        ValueError: A size is out of range.

    Shape:
        - input: a `SpikeBatch`, or `[batch, steps, 2, height, width]` zeros and ones, OFF in
          channel 0, which get a gradient
        - output: `[batch, classes]`
    """

    kind: ClassVar[str]
    target_rates: ClassVar[tuple[float, float]]  # spikes a step: the true class, the others

    def __init__(
        self, sensor_size: Sequence[int], classes: int, hidden: int, steps: int, dropout: float
    ) -> None:
        super().__init__()
        self.in_shape = shape_of_sensor(sensor_size)
        self.sensor_size = (self.in_shape[1], self.in_shape[0], 2)
        self.classes, self.hidden = as_count("classes", classes), as_count("hidden", hidden)
        self.steps = as_count("steps", steps)
        self.dropout = float(dropout)
        features = self._feature_layers()
        middle = Dense(features[-1].out_shape if features else self.in_shape, hidden, dropout)
        self.stack = nn.Sequential(*features, middle, Dense(middle.out_shape, classes))

    @abstractmethod
    def _feature_layers(self) -> list[Layer]:
        """The layers before the two dense ones."""

    @property
    def config(self) -> dict[str, Any]:
        names = ("kind", "sensor_size", "classes", "hidden", "steps", "dropout")
        return {name: getattr(self, name) for name in names}

    @property
    def layers(self) -> list[Layer]:
        return [layer for layer in self.stack if isinstance(layer, Layer)]

    def forward(self, spikes: SpikeBatch | Tensor) -> Tensor:
        return self.output_spikes(spikes).sum(1)

    def output_spikes(self, spikes: SpikeBatch | Tensor) -> Tensor:
        """Give the spikes behind the counts.

        Args:
            spikes: As for a call.

        Returns:
            `[batch, steps, classes]`

        Raises:
            ValueError: The spikes do not fit the network, or are on another device.
        """
        self.check_input(spikes)
        device = next(self.parameters()).device
        if spikes.device != device:
            raise ValueError(f"the spikes are on {spikes.device} and the network on {device}")
        if isinstance(spikes, Tensor):
            spikes = spikes.movedim(2, -1).flatten(2)
        if device.type == "cpu":
            return run_sparse(self.layers, spikes)
        return self.stack(spikes)

    def loss(self, counts: Tensor, labels: Tensor) -> Tensor:
        """Compute `spike_count_loss` with this network's targets.

        Args:
            counts: The network's output.
            labels: Integers `[batch]`.

        Returns:
            A scalar.
        """
        true_rate, false_rate = self.target_rates
        return spike_count_loss(counts, labels, true_rate * self.steps, false_rate * self.steps)

    def check_input(self, spikes: SpikeBatch | Tensor) -> None:
        height, width, _ = self.in_shape
        if isinstance(spikes, SpikeBatch):
            if spikes.shape != self.in_shape:
                raise ValueError(
                    f"the network takes a {width}x{height} sensor, "
                    f"but the spikes are from a {spikes.shape[1]}x{spikes.shape[0]} one"
                )
        elif not isinstance(spikes, Tensor):
            raise TypeError(
                f"expected a SpikeBatch or a tensor, not {type(spikes).__name__}: "
                "see SpikeBatch.from_events"
            )
        elif spikes.shape[2:] != (2, height, width) or not spikes.numel():
            raise ValueError(
                f"expected spikes [batch, steps, 2, {height}, {width}], not {list(spikes.shape)}"
            )
        elif ((spikes != 0) & (spikes != 1)).any():
            raise ValueError("spikes must be 0 or 1: use frames.clamp(max=1) on event counts")


class NMNISTNetwork(Network):
    """Two dense layers: 2312 -> 512 -> 10 at the default size.

    Args:
        sensor_size: `(width, height)` of the input.
        classes: How many there are.
        hidden: The neurons of the first dense layer.
        steps: The length of a sample in ms, to which the loss scales its targets.
        dropout: The probability that training silences an input for a whole sample.

    Raises:
        ValueError: A size is out of range.
    """

    kind = "nmnist"
    target_rates = (60 / 300, 10 / 300)

    def __init__(
        self,
        sensor_size: Sequence[int] = (34, 34),
        classes: int = 10,
        hidden: int = 512,
        steps: int = 300,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(sensor_size, classes, hidden, steps, dropout)

    def _feature_layers(self) -> list[Layer]:
        return []


class GestureNetwork(Network):
    """Pool to at most 32x32, conv 16 (5x5), pool 2, conv 32 (3x3), pool 2, two dense layers.

    Args:
        sensor_size: `(width, height)` of the input.
        classes: How many there are.
        hidden: The neurons of the first dense layer.
        steps: The length of a sample in ms, to which the loss scales its targets.
        dropout: The probability that training silences an input for a whole sample.

    Raises:
        ValueError: A size is out of range.
    """

    kind = "gesture"
    target_rates = (180 / 1450, 30 / 1450)

    def __init__(
        self,
        sensor_size: Sequence[int] = (128, 128),
        classes: int = 11,
        hidden: int = 512,
        steps: int = 1450,
        dropout: float = 0.1,
    ) -> None:
        super().__init__(sensor_size, classes, hidden, steps, dropout)

    def _feature_layers(self) -> list[Layer]:
        height, width, _ = self.in_shape
        layers: list[Layer] = [
            Pool(self.in_shape, (min(height, _GESTURE_GRID), min(width, _GESTURE_GRID)))
        ]
        for channels, kernel in ((16, 5), (32, 3)):
            conv = Conv(layers[-1].out_shape, channels, kernel, self.dropout)
            layers += [conv, _halve(conv.out_shape)]
        return layers


def _halve(shape: Shape) -> Pool:
    return Pool(shape, ((shape[0] + 1) // 2, (shape[1] + 1) // 2))


def build_network(
    kind: str,
    sensor_size: Sequence[int] | None = None,
    classes: int | None = None,
    hidden: int | None = None,
    steps: int | None = None,
    dropout: float | None = None,
) -> Network:
    """Build a network by name. A setting that is `None` takes that network's default.

    Args:
        kind: `"nmnist"` or `"gesture"`.
        sensor_size: `(width, height)` of the input.
        classes: How many there are.
        hidden: The neurons of the first dense layer.
        steps: The length of a sample in ms, to which the loss scales its targets.
        dropout: The probability that training silences an input for a whole sample.

    Returns:
        A new, untrained network.

    Raises:
        ValueError: The kind is unknown, or a size is out of range.
    """
    networks = {network.kind: network for network in (NMNISTNetwork, GestureNetwork)}
    given: dict[str, Any] = {"sensor_size": sensor_size, "classes": classes, "hidden": hidden}
    given |= {"steps": steps, "dropout": dropout}
    options = {name: value for name, value in given.items() if value is not None}
    return networks[one_of("kind", kind, networks)](**options)
