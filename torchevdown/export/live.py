"""Events to and from a layer that is running on a SpiNNaker board."""

from __future__ import annotations

from collections.abc import Sequence
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np

from torchevdown.arguments import whole_number
from torchevdown.events import LATEST_TIME
from torchevdown.export.standalone import OUTPUT_LABEL, SOURCE_LABEL
from torchevdown.export.translate import NO_EVENTS, network_of, recording_of

if TYPE_CHECKING:
    from torchevdown import LIFPool


class LiveLink:
    """Talks to a layer built by `to_pynn(..., live=True)`.

    Args:
        connection: A `SpynnakerLiveSpikesConnection(**LiveLink.labels())`.
        origin: The time, in microseconds, to give the start of the board's run.
    """

    def __init__(self, down: LIFPool, connection: Any, origin: int = 0) -> None:
        self._network, self._grid, self._connection = network_of(down), down.grid, connection
        self._origin = whole_number("origin", origin, -LATEST_TIME, LATEST_TIME)
        _, self._speller = recording_of(NO_EVENTS, self._grid)
        # The connection calls back from a thread of its own.
        self._lock = Lock()
        self._spikes: list[tuple[int, int]] = []
        connection.add_receive_callback(OUTPUT_LABEL, self._collect)

    @staticmethod
    def labels() -> dict[str, list[str]]:
        """The arguments that tie a connection to the layer's populations."""
        return {"send_labels": [SOURCE_LABEL], "receive_labels": [OUTPUT_LABEL]}

    def send(self, events: Any) -> None:
        """Inject events now. They act when they arrive, whatever their `t`."""
        recording, _ = recording_of(events, self._grid)
        if len(recording.t):
            sources = self._network.sources_of(recording).tolist()
            # The short keys have 16 bits, too few for a sensor above 32,768 pixels.
            self._connection.send_spikes(SOURCE_LABEL, sources, send_full_keys=True)

    def receive(self) -> np.ndarray:
        """The spikes that came since the last call, as sorted events of tonic's dtype."""
        with self._lock:
            spikes, self._spikes = self._spikes, []
        steps, neurons = np.array(sorted(spikes), np.int64).reshape(-1, 2).T.copy()
        return self._speller(neurons, self._origin + (steps + 1) * self._network.dt)

    def _collect(self, label: str, step: int, neurons: Sequence[int]) -> None:
        with self._lock:
            self._spikes.extend((step, neuron) for neuron in neurons)
