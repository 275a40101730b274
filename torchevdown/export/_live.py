"""Events to and from a layer that is running on a SpiNNaker board."""

from __future__ import annotations

from collections.abc import Sequence
from threading import Lock
from typing import Any

import numpy as np

from torchevdown._arguments import whole_number
from torchevdown._events import LATEST_TIME
from torchevdown.export._pynn import PyNNLayer
from torchevdown.export._script.partition import (
    OUTPUT_LABEL,
    SOURCE_LABEL,
    group_by,
    locate,
    partition_for,
)
from torchevdown.export._translate import NO_EVENTS, arrays_of, spec_of
from torchevdown.methods import Method


class LiveLink:
    """Talks to a layer built by `to_pynn(..., live=True)`. Make it before the run starts.

    Args:
        down: That layer. Its pool will do, as in another process, if the layer was built with
            the default `per_cell`, `by_polarity` and `dt`.
        connection: A `SpynnakerLiveSpikesConnection(**LiveLink.labels())`. The link adds the
            further labels of a layer that is in several populations.
        origin: The time, in microseconds, to give the start of the board's run.

    Raises:
        TypeError: `down` is neither a layer nor a spiking pool.
        ValueError: `origin` is out of range.
    """

    def __init__(self, down: PyNNLayer | Method, connection: Any, origin: int = 0) -> None:
        if isinstance(down, PyNNLayer):
            self._spec, self._grid, self._partition = down._spec, down._grid, down._partition
        else:
            self._spec, self._grid = spec_of(down), down.grid
            self._partition = partition_for(self._spec, spinnaker=True)
        self._origin = whole_number("origin", origin, -LATEST_TIME, LATEST_TIME)
        self._connection = connection
        self._send_labels = list(self._partition.sources)
        self._injector_of, self._index_of = locate(list(self._partition.sources.values()))
        _, self._make_events = arrays_of(NO_EVENTS, self._grid)
        # The connection calls back from a thread of its own.
        self._lock = Lock()
        self._spikes: list[tuple[int, int]] = []
        for label in self._send_labels[1:]:
            connection.add_send_label(label)
        for label in self._partition.outputs:
            if label != OUTPUT_LABEL:
                connection.add_receive_label(label)
            connection.add_receive_callback(label, self._collect)

    @staticmethod
    def labels() -> dict[str, list[str]]:
        """Name the layer's first populations.

        Returns:
            The arguments `send_labels` and `receive_labels` of a live connection.
        """
        return {"send_labels": [SOURCE_LABEL], "receive_labels": [OUTPUT_LABEL]}

    def send(self, events: Any) -> None:
        """Inject events now.

        Args:
            events: They act when they arrive, whatever their `t`.

        Raises:
            ValueError: An event is off the sensor. None is sent.
        """
        arrays, _ = arrays_of(events, self._grid)
        _, sources = self._spec.input_spikes(arrays, self._partition.per_cell)
        for injector, places in group_by(self._injector_of[sources]).items():
            indices = self._index_of[sources[places]].tolist()
            self._connection.send_spikes(self._send_labels[injector], indices, send_full_keys=True)

    def receive(self) -> np.ndarray:
        """Take the spikes that came since the last call.

        Returns:
            Sorted events of tonic's dtype.
        """
        with self._lock:
            spikes, self._spikes = self._spikes, []
        steps, neurons = np.array(sorted(spikes), np.int64).reshape(-1, 2).T.copy()
        return self._make_events(neurons, self._origin + (steps + 1) * self._spec.dt)

    def _collect(self, label: str, step: int, indices: Sequence[int]) -> None:
        neurons = self._partition.outputs[label][list(indices)].tolist()
        with self._lock:
            self._spikes.extend((step, neuron) for neuron in neurons)
