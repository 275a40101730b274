"""Whether a layer fits a SpiNNaker board, and how far the board's answer will be from ours."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchevdown._arguments import one_of
from torchevdown.export._prediction import predict
from torchevdown.export._script.partition import partition_for
from torchevdown.export._sizing import SAFE_SPIKES_PER_STEP, peak_spikes, size_for
from torchevdown.export._translate import arrays_of, spec_of
from torchevdown.export._virtual_board import (
    BOARDS,
    Board,
    Mapping,
    Shortage,
    map_layer,
    require_spynnaker,
)
from torchevdown.methods import Method

NEURONS_PER_CORE = 256
# Below this step, in microseconds, sPyNNaker gives synapses cores of their own.
_BOARD_DT = 1000
_NOTABLE_ERROR = 0.01
# Counts are far apart if they differ by this share and a few spikes more.
_NOTABLE_SHARE, _FEW = 0.1, 10


@dataclass(frozen=True)
class BoardReport:
    """What `map_to_board` found. `str()` sets it out.

    Attributes:
        board: Its name, version and usable cores.
        dt: The time step, in microseconds.
        mapping: Cores, chips and the weights as stored, or `None` if the layer does not fit.
        shortage: The `resource` that ran out, with a `detail`, or `None` if the layer fits.
        per_cell: Sources stand for cells, not pixels.
        neurons: How many the layer has.
        synapses: How many the layer has.
        weight_error: The most that 16 bits change a weight, as a share of it.
        clipped: The share of synaptic input that full ring buffers lose.
        peak_spikes_per_step: The most that one source population sends in a step.
        peak_spikes_per_core: The most that one source core sends in a step.
        our_count: The events in `down(events)`.
        predicted_count: The events in `predict_board(down, events)`.
        within_one_step: The share of ours that the prediction has, at most a step away.
    """

    board: Board
    dt: int
    mapping: Mapping | None
    shortage: Shortage | None
    per_cell: bool
    neurons: int
    synapses: int
    weight_error: float
    clipped: float
    peak_spikes_per_step: int
    peak_spikes_per_core: int
    our_count: int
    predicted_count: int
    within_one_step: float

    @property
    def fits(self) -> bool:
        """sPyNNaker placed and routed it."""
        return self.mapping is not None

    @property
    def real_time(self) -> bool:
        """sPyNNaker would run it at the pace of the arrays."""
        return self.mapping is not None and self.mapping.slowdown <= 1

    @property
    def advice(self) -> list[str]:
        """What is wrong or at risk, and what to change."""
        advice = [self._how_to_fit(self.shortage)] if self.shortage else []
        if self.clipped:
            advice.append("Ring buffers clip the input: raise burst, or lower the weight.")
        if self.weight_error > _NOTABLE_ERROR:
            advice.append("Weights are coarse: lower burst, or remove hot pixels.")
        if abs(self.predicted_count - self.our_count) > _NOTABLE_SHARE * self.our_count + _FEW:
            advice.append("The board's count is far from ours: a shorter dt brings it nearer.")
        if self.peak_spikes_per_step > SAFE_SPIKES_PER_STEP:
            advice.append(
                f"sPyNNaker warns of lost spikes above {SAFE_SPIKES_PER_STEP} a step: if the "
                "board reports any, slow it down with time_scale_factor."
            )
        return advice

    def _how_to_fit(self, shortage: Shortage) -> str:
        remedies = ["use a larger factor or a smaller target_size", "crop the sensor"]
        fewest, larger = _fewest_cores(self.neurons), BOARDS["spinn5"]
        if shortage.resource != "cores" and not self.per_cell:
            remedies.insert(0, "set per_cell=True, which gives the same spikes")
        if (
            shortage.resource == "cores"
            and self.dt < _BOARD_DT
            and fewest < self.board.usable_cores
        ):
            remedies.insert(0, f"set dt={_BOARD_DT}, which takes fewer cores")
        if self.board != larger and fewest < larger.usable_cores:
            remedies.append(f"try a {larger.name}")
        has = f" The board has {self.board.usable_cores}." * (shortage.resource == "cores")
        return f"{shortage.detail}{has} To make it fit, {'; or '.join(remedies)}."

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
            "sources": f"two a {'cell' if self.per_cell else 'pixel'}",
            "neurons": f"{self.neurons:,}",
            "synapses": f"{self.synapses:,}",
            "weight rounding": f"at most {self.weight_error:.3%}",
            "input clipped": f"{self.clipped:.3%}",
            "busiest step": (
                f"{self.peak_spikes_per_step:,} spikes from one population, "
                f"{self.peak_spikes_per_core:,} from one core"
            ),
            "predicted output": f"{self.predicted_count:,} events, against our {self.our_count:,}",
            "agreement": f"{self.within_one_step:.1%} of ours within one step",
        }
        verdict = "fits" if self.fits else "does not fit"
        title = f"The layer {verdict} a {self.board.name} (virtual board; nothing was run)."
        return "\n".join([title, *(f"  {k:<21}{v}" for k, v in rows.items()), *self.advice])


def map_to_board(
    down: Method,
    events: Any,
    board: str = "spinn3",
    *,
    live: bool = False,
    per_cell: bool | None = None,
    by_polarity: bool = False,
    dt: int | None = None,
    burst: int | None = None,
) -> BoardReport:
    """Map a pool on sPyNNaker's virtual board, and predict its output there.

    It needs no board and no configuration, and takes from seconds to minutes.

    Args:
        down: The pool, as in `to_pynn`.
        events: The recording, or with `live` a typical sample.
        board: `"spinn3"` or `"spinn5"`.
        live: As in `to_pynn`.
        per_cell: As in `to_pynn`.
        by_polarity: As in `to_pynn`.
        dt: As in `to_pynn`.
        burst: As in `to_pynn`.

    Returns:
        The report. A layer that does not fit is no error.

    Raises:
        TypeError: `down` is not a spiking pool.
        ValueError: An argument is out of range, or an event is off the sensor.
        ImportError: sPyNNaker is not installed.
        ChildProcessError: sPyNNaker failed for a reason other than room.
    """
    target, spec = BOARDS[one_of("board", board, BOARDS)], spec_of(down, dt)
    require_spynnaker()
    arrays, _ = arrays_of(events, down.grid)
    partition = partition_for(spec, True, per_cell, by_polarity)
    sizing = size_for(spec, partition, arrays, burst)
    # sPyNNaker takes minutes to find out that a very large network has no chance.
    if (fewest := _fewest_cores(spec.neuron_count)) < target.usable_cores:
        outcome = map_layer(spec, arrays, sizing, target, live, partition.per_cell, by_polarity)
    else:
        outcome = Shortage(
            "cores",
            f"{spec.neuron_count:,} neurons take at least {fewest:,} cores, and the sources and "
            "the system take more.",
        )
    prediction = predict(spec, arrays, sizing)
    ours, _ = arrays_of(down(events), down.grid)
    # An AdaptivePool's spike has the time of its event, and the board's that of the step's end.
    our_times = ours.t + spec.dt if spec.feedback else ours.t

    def slots(neurons: np.ndarray, times: np.ndarray) -> np.ndarray:
        return (times // spec.dt - arrays.first_step(spec.dt)) * spec.neuron_count + neurons

    return BoardReport(
        board=target,
        dt=spec.dt,
        mapping=outcome if isinstance(outcome, Mapping) else None,
        shortage=outcome if isinstance(outcome, Shortage) else None,
        per_cell=partition.per_cell,
        neurons=spec.neuron_count,
        synapses=spec.synapse_count(partition.per_cell),
        weight_error=prediction.weight_error,
        clipped=prediction.clipped,
        peak_spikes_per_step=peak_spikes(spec, partition, arrays),
        # An injector is one core.
        peak_spikes_per_core=peak_spikes(
            spec, partition, arrays, None if live else sizing.sources_per_core
        ),
        our_count=len(ours.t),
        predicted_count=len(prediction.times),
        within_one_step=_share_matched(
            slots(spec.neurons_at(ours), our_times),
            slots(prediction.neurons, prediction.times),
            spec.neuron_count,
        ),
    )


def _fewest_cores(neurons: int) -> int:
    return math.ceil(neurons / NEURONS_PER_CORE)


def _share_matched(wanted: np.ndarray, got: np.ndarray, stride: int) -> float:
    """The share of `wanted` with a partner of its own in `got`, at most one `stride` away."""
    # An AdaptivePool's neuron may fire several times in a step, and the board's only once.
    slots, missed = np.unique(wanted, return_counts=True)
    for shift in (0, -stride, stride):
        found = (missed > 0) & np.isin(slots + shift, got)
        missed, got = missed - found, np.setdiff1d(got, slots[found] + shift)
    return 1 - int(missed.sum()) / max(len(wanted), 1)
