from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch

from torchevdown.arguments import number, one_of, whole_number
from torchevdown.cell_stream import CellStream
from torchevdown.downscalers.base import Downscaler, Factor
from torchevdown.downscalers.calibration import Knob
from torchevdown.grid import Grid
from torchevdown.kernels.cells import Cells
from torchevdown.kernels.lif import CompiledRule, LIFCells
from torchevdown.kernels.lif_step import Rule, make_rule
from torchevdown.neuron import Neuron
from torchevdown.streams import Stream

if TYPE_CHECKING:
    from torchevdown.downscalers.lif_layer import LIFPoolLayer

# For a cell of one pixel, in microsiemens or nanoamperes.
DEFAULT_WEIGHTS = {"conductance": 0.12, "current": 7.0}
LIGHTEST_WEIGHT, HEAVIEST_WEIGHT = 1e-12, 1e4
LONGEST_DT = 1_000_000


class LIFPool(Downscaler):
    """Pools events with an ON and an OFF leaky integrate-and-fire neuron in each cell.

    An event excites the neuron of its polarity, and a spike is an output event. Step `k` covers
    `k * dt <= t < (k + 1) * dt`. Its events act at its start, and its spikes get the end's time.

    Args:
        mutual: An event also inhibits the neuron of the other polarity, with the same weight.
        weight: In microsiemens, or nanoamperes for current synapses. A higher one gives more
            events. A cell with fewer pixels than the largest gets it raised in proportion. The
            default is `0.12 / area`, or `7 / area`.
        synapse: PyNN's `IF_cond_exp` or `IF_curr_exp`.
        dt: The time step, in microseconds.
        neuron: A `Neuron`, or the fields in which it differs from the paper's.
        backend: `"norse"` sends events through `layer()`, and `"compiled"` is its fast equivalent.
        learnable: Make `weight` a parameter, to be trained through `layer()`.

    See `Downscaler` for the other arguments and the shapes.
    """

    weight: torch.Tensor

    def __init__(
        self,
        sensor_size: Sequence[int] | None,
        factor: Factor | None = None,
        *,
        target_size: Sequence[int] | None = None,
        fovea: Sequence[int] | None = None,
        mutual: bool = True,
        weight: float | None = None,
        synapse: Literal["conductance", "current"] = "conductance",
        dt: int = 100,
        neuron: Neuron | Mapping[str, float] | None = None,
        backend: Literal["compiled", "norse"] = "compiled",
        learnable: bool = False,
    ) -> None:
        super().__init__(sensor_size, factor, target_size, fovea)
        self.mutual = one_of("mutual", mutual, (True, False))
        self.synapse = one_of("synapse", synapse, tuple(DEFAULT_WEIGHTS))
        self.dt = whole_number("dt (in microseconds)", dt, 1, LONGEST_DT)
        self.neuron = neuron if isinstance(neuron, Neuron) else Neuron(**(neuron or {}))
        self.backend = one_of("backend", backend, ("compiled", "norse"))
        if weight is None:
            weight = DEFAULT_WEIGHTS[synapse] / self._reference_area()
        self._add_tunable("weight", number("weight", weight, 0, HEAVIEST_WEIGHT), learnable)

    def layer(self, *, time_window: int, batch_first: bool) -> LIFPoolLayer:
        """The same neurons on frames, in norse, sharing this module's parameters.

        Both arguments are required, because a tensor shows neither its step nor its axis order.

        Args:
            time_window: The length of one frame in microseconds. It must equal `dt`.
            batch_first: Frames are `[batch, time, 2, H, W]`, not `[time, batch, 2, H, W]`.
        """
        from torchevdown.downscalers.lif_layer import LIFPoolLayer

        if time_window != self.dt:
            raise ValueError(
                f"frames of {time_window} microseconds do not match dt={self.dt}; make the frames "
                f"with time_window={self.dt}, or the LIFPool with dt={time_window}"
            )
        return LIFPoolLayer(self, self.grid, one_of("batch_first", batch_first, (True, False)))

    def cell_weights(self, grid: Grid | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """The excitatory and the inhibitory weight of each cell's synapses, `[height, width]`.

        Both are positive, in the units of `weight`, and carry its gradient.
        """
        grid = grid or self.grid
        self._checked_weight()
        gains = torch.from_numpy(self._reference_area() / grid.areas).to(self.weight.device)
        excitatory = (self.weight * gains).view(grid.height, grid.width)
        return excitatory, excitatory * self.mutual

    def time_constants(self) -> tuple[torch.Tensor, ...]:
        """Of the membrane, the excitation and the inhibition, in ms, as the layer takes them."""
        neuron = self.neuron
        taus = neuron.tau_m_ms, neuron.tau_syn_exc_ms, neuron.tau_syn_inh_ms
        return self.weight.new_tensor(taus).unbind()

    def _reference_area(self) -> int:
        """The area of the cell that `weight` is meant for.

        With a `target_size` and no `sensor_size`, areas differ by sample, so it is one pixel.
        """
        if self._sensor is not None:
            return self.grid.largest_area
        return math.prod(self._factor or ())

    def _checked_weight(self) -> float:
        return number("weight", self.weight.item(), 0, HEAVIEST_WEIGHT)

    def _kicks(self, grid: Grid) -> tuple[np.ndarray, float, float]:
        """`cell_weights` as float32 gains and two numbers, without the cost of torch operations."""
        weight = self._checked_weight() * self._reference_area() / grid.largest_area
        return grid.area_gains, weight, weight * self.mutual

    def _knob(self) -> Knob:
        return Knob(self, "weight", LIGHTEST_WEIGHT, HEAVIEST_WEIGHT)

    def _prefer_speed(self) -> None:
        self.backend = "compiled"

    def _open(self, grid: Grid) -> Stream:
        if self.backend == "norse":
            from torchevdown.downscalers.lif_norse_stream import norse_stream

            return norse_stream(self, grid)
        neuron, dt = self.neuron, self.dt
        rule = _compiled_rule(neuron, self.synapse, dt)
        gains, exc_weight, inh_weight = self._kicks(grid)
        exc_kick = exc_weight * kick_per_weight(neuron.tau_syn_exc_ms, neuron, dt)
        inh_kick = inh_weight * kick_per_weight(neuron.tau_syn_inh_ms, neuron, dt)

        def make_cells(cells: slice, origin: int) -> Cells:
            return LIFCells(rule, gains[cells], exc_kick, inh_kick, dt, origin)

        return CellStream(grid, grid.cell_keys, make_cells)

    def _threads_for(self, event_count: int) -> int:
        return 1 if self.backend == "norse" else super()._threads_for(event_count)

    def _settings(self) -> dict[str, Any]:
        settings = {
            "mutual": self.mutual,
            "weight": self.weight.item(),
            "synapse": self.synapse,
            "dt": self.dt,
        }
        if self.neuron != Neuron():
            settings["neuron"] = self.neuron
        if self.backend != "compiled":
            settings["backend"] = self.backend
        if isinstance(self.weight, torch.nn.Parameter):
            settings["learnable"] = True
        return settings


def kick_per_weight(tau_syn_ms: float, neuron: Neuron, dt: int) -> float:
    """What a unit of weight adds to a trace: its mean over the step, times `dt / C`."""
    return -math.expm1(-dt / 1000 / tau_syn_ms) * tau_syn_ms / neuron.capacitance_nf


def step_rule(neuron: Neuron, synapse: str, dt: int) -> Rule:
    dt_ms, rest = dt / 1000, neuron.v_rest_mv
    reversals = neuron.e_rev_exc_mv - rest, neuron.e_rev_inh_mv - rest
    return make_rule(
        leak=dt_ms / neuron.tau_m_ms,
        exc_rate=dt_ms / neuron.tau_syn_exc_ms,
        inh_rate=dt_ms / neuron.tau_syn_inh_ms,
        reversals=reversals if synapse == "conductance" else None,
        threshold=neuron.v_thresh_mv - rest,
        reset=neuron.v_reset_mv - rest,
        hold=neuron.hold_steps(dt),
    )


@lru_cache(maxsize=32)
def _compiled_rule(neuron: Neuron, synapse: str, dt: int) -> CompiledRule:
    return CompiledRule(step_rule(neuron, synapse, dt))
