"""A pooling layer and its input, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class EventArrays(NamedTuple):
    """Events sorted by time, as int64. `t` is in microseconds, and `on` is 0 or 1."""

    x: np.ndarray
    y: np.ndarray
    t: np.ndarray
    on: np.ndarray

    def first_step(self, dt: int) -> int:
        return int(self.t[0]) // dt if len(self.t) else 0

    def steps(self, dt: int) -> np.ndarray:
        """Each event's step, counted from the first event's."""
        return self.t // dt - self.first_step(dt)


class Synapses(NamedTuple):
    """One entry a synapse. Weights are positive."""

    senders: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class LayerSpec:
    """The layer, in PyNN's names and units but for `dt`, which is in microseconds.

    Neurons are numbered `2 * (y * width + x) + on`. So are sources, by pixel or by cell.
    """

    cell_type: str
    parameters: dict[str, float]
    dt: int
    # A source also inhibits its cell's neuron of the other polarity.
    mutual: bool
    # Pixel (x, y) feeds cell (column_of[x], row_of[y]). Both are -1 outside a crop.
    column_of: np.ndarray
    row_of: np.ndarray
    # The positive weights of the synapses onto each cell, shaped [height, width].
    excitatory: np.ndarray
    inhibitory: np.ndarray
    # If set, spikes inhibit neurons, by these factors on the target's `inhibitory`: "own" onto the
    # neuron itself, "neighbour" onto its polarity in the eight cells around it, and "wide" also
    # onto every neuron in the 3x3 tiles around its own, which are "tile" cells a side.
    feedback: dict[str, Any] | None = None

    @property
    def neuron_count(self) -> int:
        return 2 * self.excitatory.size

    @property
    def has_conductances(self) -> bool:
        return self.cell_type == "IF_cond_exp"

    @property
    def threshold_mv(self) -> float:
        """Above rest."""
        return self.parameters["v_thresh"] - self.parameters["v_rest"]

    def source_count(self, per_cell: bool) -> int:
        return self.neuron_count if per_cell else 2 * len(self.column_of) * len(self.row_of)

    def synapse_count(self, per_cell: bool) -> int:
        pixels = int((self.column_of >= 0).sum() * (self.row_of >= 0).sum())
        count = (self.neuron_count if per_cell else 2 * pixels) * (1 + self.mutual)
        if self.feedback:
            down, across = (self._reach(np.arange(n), n)[1].sum() for n in self.excitatory.shape)
            count += 4 * int(down * across)
        return count

    def neurons_at(self, output: EventArrays) -> np.ndarray:
        """The neuron of each output event."""
        return 2 * (output.y * self.excitatory.shape[1] + output.x) + output.on

    def input_spikes(self, events: EventArrays, per_cell: bool) -> tuple[np.ndarray, np.ndarray]:
        """The step and the source of each event inside the crop."""
        sources = 2 * (events.y * len(self.column_of) + events.x) + events.on
        neurons = self._neurons_of(sources)
        inside = neurons >= 0
        return events.steps(self.dt)[inside], (neurons if per_cell else sources)[inside]

    def input_synapses(self, per_cell: bool) -> dict[str, Synapses]:
        """Those from the sources, by receptor."""
        sources = np.arange(self.source_count(per_cell))
        neurons = sources if per_cell else self._neurons_of(sources)
        sources, neurons = sources[neurons >= 0], neurons[neurons >= 0]
        cells = neurons // 2
        synapses = {"excitatory": Synapses(sources, neurons, self.excitatory.ravel()[cells])}
        if self.mutual:
            synapses["inhibitory"] = Synapses(sources, neurons ^ 1, self.inhibitory.ravel()[cells])
        return synapses

    def feedback_synapses(self, senders: np.ndarray) -> Synapses:
        """Those from these neurons to the layer's own."""
        assert self.feedback
        height, width = self.excitatory.shape
        # The axes are the sender, and the target's row, column and polarity.
        senders = senders.reshape(-1, 1, 1, 1)
        y, x = np.divmod(senders // 2, width)
        rows, row_exists = (a.swapaxes(1, 3) for a in self._reach(y[..., 0], height))
        columns, column_exists = (a.swapaxes(2, 3) for a in self._reach(x[..., 0], width))
        targets = 2 * (rows * width + columns) + np.arange(2)
        is_near = (abs(rows - y) <= 1) & (abs(columns - x) <= 1) & (senders % 2 == np.arange(2))
        exists = np.broadcast_to(row_exists & column_exists, targets.shape)
        senders, targets = np.broadcast_to(senders, targets.shape)[exists], targets[exists]
        near = np.where(senders == targets, self.feedback["own"], self.feedback["neighbour"])
        factors = self.feedback["wide"] + is_near[exists] * near
        return Synapses(senders, targets, factors * self.inhibitory.ravel()[targets // 2])

    def _reach(self, places: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Along a new last axis: the rows or columns of three tiles, and which of them exist."""
        assert self.feedback
        tile = self.feedback["tile"]
        reached = (places[..., None] // tile - 1) * tile + np.arange(3 * tile)
        return reached, (reached >= 0) & (reached < length)

    def _neurons_of(self, pixel_sources: np.ndarray) -> np.ndarray:
        y, x = np.divmod(pixel_sources // 2, len(self.column_of))
        row, column = self.row_of[y], self.column_of[x]
        neurons = 2 * (row * self.excitatory.shape[1] + column) + pixel_sources % 2
        return np.where((row < 0) | (column < 0), -1, neurons)


@dataclass(frozen=True)
class Sizing:
    """What depends on the input: the length of the run, and the room it needs on SpiNNaker."""

    steps: int
    # The most excitation and inhibition that one neuron gets in one step.
    summed_weights: list[float]
    sources_per_core: int
