"""Whether a layer fits a SpiNNaker board, and how far the board's answer will be from ours."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from torchevdown.arguments import one_of
from torchevdown.export.prediction import predict
from torchevdown.export.sizing import SAFE_SPIKES_PER_STEP, busiest_core, size_for
from torchevdown.export.translate import network_of, recording_of
from torchevdown.export.virtual_board import BOARDS, Board, Mapping, map_network, require_spynnaker

if TYPE_CHECKING:
    from torchevdown import LIFPool

NEURONS_PER_CORE = 256
# Below this step, in microseconds, sPyNNaker gives synapses cores of their own.
_BOARD_DT = 1000
_NOTABLE_ERROR = 0.01


@dataclass(frozen=True)
class BoardReport:
    """What `map_to_board` found. `str()` sets it out; docs/export.md explains each field."""

    board: Board
    dt: int
    mapping: Mapping | None
    neurons: int
    synapses: int
    weight_error: float
    clipped: float
    peak_spikes_per_core: int
    our_count: int
    predicted_count: int
    within_one_step: float

    @property
    def fits(self) -> bool:
        return self.mapping is not None

    @property
    def real_time(self) -> bool:
        """sPyNNaker would run it at the pace of the recording."""
        return self.mapping is not None and self.mapping.slowdown <= 1

    @property
    def advice(self) -> list[str]:
        advice = [] if self.fits else [self._how_to_fit()]
        if self.clipped:
            advice.append("Ring buffers clip the input: raise burst, or lower the weight.")
        if self.weight_error > _NOTABLE_ERROR:
            advice.append("Weights are coarse: lower burst, or remove hot pixels.")
        if self.peak_spikes_per_core > SAFE_SPIKES_PER_STEP:
            advice.append(
                f"sPyNNaker warns of lost spikes above {SAFE_SPIKES_PER_STEP} a step: if the "
                "board reports any, slow it down with time_scale_factor."
            )
        return advice

    def _how_to_fit(self) -> str:
        remedies = ["use a larger factor or a smaller target_size", "crop the sensor"]
        if self.dt < _BOARD_DT and _fewest_cores(self.neurons) < self.board.usable_cores:
            remedies.insert(0, f"set dt={_BOARD_DT}, which takes fewer cores")
        larger = BOARDS["spinn5"]
        if self.board != larger and _fewest_cores(self.neurons) < larger.usable_cores:
            remedies.append(f"try a {larger.name}")
        return (
            f"{self.neurons:,} neurons take at least {_fewest_cores(self.neurons):,} cores, and "
            f"the sources and the system take more. The board has {self.board.usable_cores}. To "
            f"make it fit, {'; or '.join(remedies)}."
        )

    def __str__(self) -> str:
        rows = {}
        if (mapping := self.mapping) is not None:
            rows["cores"] = (
                f"{mapping.source_cores} source + {mapping.neuron_cores} neuron + "
                f"{mapping.system_cores} system, of {self.board.usable_cores}"
            )
            rows["chips"] = str(mapping.chips)
            rows["real time"] = "yes" if self.real_time else f"no, {mapping.slowdown:g}x slower"
        rows |= {
            "neurons": f"{self.neurons:,}",
            "synapses": f"{self.synapses:,}",
            "weight rounding": f"at most {self.weight_error:.3%}",
            "input clipped": f"{self.clipped:.3%}",
            "busiest source core": f"{self.peak_spikes_per_core:,} spikes in a step",
            "predicted output": f"{self.predicted_count:,} events, against our {self.our_count:,}",
            "agreement": f"{self.within_one_step:.1%} of ours within one step",
        }
        verdict = "fits" if self.fits else "does not fit"
        title = f"The layer {verdict} a {self.board.name} (virtual board; nothing was run)."
        return "\n".join([title, *(f"  {k:<21}{v}" for k, v in rows.items()), *self.advice])


def map_to_board(
    down: LIFPool,
    events: Any,
    board: str = "spinn3",
    *,
    live: bool = False,
    burst: int | None = None,
) -> BoardReport:
    """Map the layer on a virtual `"spinn3"` or `"spinn5"`, and predict its output for `events`.

    `live` and `burst` are as in `to_pynn`. Needs no board and no configuration.
    """
    target, network = BOARDS[one_of("board", board, BOARDS)], network_of(down)
    require_spynnaker()
    recording, _ = recording_of(events, down.grid)
    sizing = size_for(network, recording, burst)
    mapping = None
    # sPyNNaker takes minutes to find out that a very large network has no chance.
    if _fewest_cores(network.neuron_count) < target.usable_cores:
        mapping = map_network(network, recording, sizing, target, live)
    prediction = predict(network, recording, sizing, down.neuron.hold_steps(down.dt))
    ours, _ = recording_of(down(events), down.grid)
    our_neurons = 2 * (ours.y * down.grid.width + ours.x) + ours.on

    def slots(neurons: np.ndarray, times: np.ndarray) -> np.ndarray:
        return (times // down.dt - recording.first_step(down.dt)) * network.neuron_count + neurons

    return BoardReport(
        board=target,
        dt=down.dt,
        mapping=mapping,
        neurons=network.neuron_count,
        synapses=mapping.synapses if mapping else network.source_count * (1 + network.mutual),
        weight_error=prediction.weight_error,
        clipped=prediction.clipped,
        peak_spikes_per_core=busiest_core(
            network, recording, network.source_count if live else sizing.sources_per_core
        ),
        our_count=len(ours.t),
        predicted_count=len(prediction.times),
        within_one_step=_share_matched(
            slots(our_neurons, ours.t),
            slots(prediction.neurons, prediction.times),
            network.neuron_count,
        ),
    )


def _fewest_cores(neurons: int) -> int:
    return math.ceil(neurons / NEURONS_PER_CORE)


def _share_matched(wanted: np.ndarray, got: np.ndarray, stride: int) -> float:
    """The share of `wanted` with a partner of its own in `got`, at most one `stride` away."""
    missed = wanted
    for shift in (0, -stride, stride):
        missed, got = missed[~np.isin(missed + shift, got)], got[~np.isin(got, missed + shift)]
    return 1 - len(missed) / max(len(wanted), 1)
