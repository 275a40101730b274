import math
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from torchevdown._arguments import one_of
from torchevdown._grid import Grid
from torchevdown._kernels.cells import Cells
from torchevdown._kernels.lif.cells import CompiledRule, LIFCells
from torchevdown._kernels.lif.step import Rule, make_rule
from torchevdown._neuron import Neuron
from torchevdown._streams import CellStage, Stage
from torchevdown.methods._base import Method
from torchevdown.methods._settings import Tunable, Tuned, real, setting, whole

# For a cell of one pixel, in microsiemens or nanoamperes.
DEFAULT_WEIGHTS = {"conductance": 0.12, "current": 7.0}
LIGHTEST_WEIGHT, HEAVIEST_WEIGHT = 1e-12, 1e4
LEARNED_PARTS = "gains", "inhibition", "time_constants"
_DT_CHECK = whole(1, 1_000_000, "microseconds")


def _as_neuron(_: str, neuron: Any) -> Neuron:
    return neuron if isinstance(neuron, Neuron) else Neuron(**(neuron or {}))


class LIFPool(Method):
    """Pools events with an ON and an OFF leaky integrate-and-fire neuron in each cell.

    An event excites the neuron of its polarity, and a spike is an output event. Step `k` covers
    `k * dt <= t < (k + 1) * dt`. Its events act at its start, and its spikes get the end's time.

    Example:
        >>> small = LIFPool((128, 128), factor=4, dt=1000)(events)
    """

    mutual: bool = setting(
        default=True,
        doc="An event also inhibits the neuron of the other polarity, with the same weight.",
    )
    weight: Tuned = setting(
        default=None,
        check=real(0, HEAVIEST_WEIGHT),
        tunable=Tunable(fewest_at=LIGHTEST_WEIGHT, most_at=HEAVIEST_WEIGHT),
        doc="In microsiemens, or nanoamperes for current synapses. A higher one gives more events. "
        "A cell with fewer pixels than the largest gets it raised in proportion. The default is "
        "`0.12 / area`, or `7 / area`.",
    )
    synapse: Literal["conductance", "current"] = setting(
        default="conductance", sets_unit=True, doc="PyNN's `IF_cond_exp` or `IF_curr_exp`."
    )
    dt: int = setting(default=100, check=_DT_CHECK, doc="The time step, in microseconds.")
    neuron: Neuron | Mapping[str, float] | None = setting(
        default=None,
        check=_as_neuron,
        doc="A `Neuron`, or the fields in which it differs from the paper's.",
    )
    backend: Literal["compiled", "norse"] = setting(
        default="compiled",
        doc='`"norse"` sends events through `layer()`, and `"compiled"` is its fast equivalent.',
    )
    learnable: bool = setting(
        default=False,
        is_fixed=True,
        doc="Make `weight` a parameter, to be trained through `layer()`.",
    )

    def open(self, grid: Grid) -> Stage:
        if self.backend == "norse":
            raise ValueError('backend="norse" needs torch; use torchevdown.LIFPool')
        neuron, dt = _as_neuron("neuron", self.neuron), self.dt
        rule = _compiled_rule(neuron, self.synapse, dt)
        gains, exc_weight, inh_weight = self._weights(grid, self.tuned, np.asarray)
        exc_kick = float(exc_weight) * kick_per_weight(neuron.tau_syn_exc_ms, neuron, dt)
        inh_kick = float(inh_weight) * kick_per_weight(neuron.tau_syn_inh_ms, neuron, dt)

        def make_cells(cells: slice, origin: int) -> Cells:
            return LIFCells(rule, gains[cells], exc_kick, inh_kick, dt, origin)

        return CellStage(grid, grid.cell_keys, make_cells)

    def __setattr__(self, name: str, value: Any) -> None:
        has_default = name == "synapse" and "geometry" in vars(self) and self._has_default_weight()
        super().__setattr__(name, value)
        if has_default:
            self.weight = None  # The other synapse's weight has another unit.

    def _weights(self, grid: Grid, weight: Any, convert: Any) -> tuple[Any, Any, Any]:
        """Each cell's gain, and the excitatory and inhibitory weights that it multiplies.

        `weight` is a number or a tensor, and `convert` makes an array or a tensor to match.
        """
        excitatory = weight * self._reference_area() / grid.largest_area
        return convert(grid.area_gains), excitatory, excitatory * self.mutual

    def _reference_area(self) -> int:
        """The area of the cell that `weight` is meant for.

        With a `target_size` and no `sensor_size`, areas differ by sample, so it is one pixel.
        """
        return self.grid.largest_area if self.sensor_size else math.prod(self.geometry.factor or ())

    def _has_default_weight(self) -> bool:
        return self.tuned == self._checked("weight", None)

    def _checked(self, name: str, value: Any) -> Any:
        if name == "weight" and value is None:
            return DEFAULT_WEIGHTS[self.synapse] / self._reference_area()
        return super()._checked(name, value)

    def _shown_settings(self) -> dict[str, Any]:
        usual = {"neuron": Neuron(), "backend": "compiled", "learnable": False}
        return {n: v for n, v in self.settings().items() if n not in usual or v != usual[n]}

    def _prefer_speed(self) -> None:
        self.backend = "compiled"


class LearnedLIFPool(LIFPool):
    """A `LIFPool` with more to learn through `layer()`. Untrained, it is the plain one.

    Each part is a logarithmic factor on the plain value, so it stays positive. The event kernel
    and the exporters take the learned values as they are. The sensor's size must be fixed.

    Example:
        >>> small = LearnedLIFPool((128, 128), factor=4, learn=["gains"])(events)
    """

    dt: int = setting(
        default=1000,
        check=_DT_CHECK,
        doc="The time step, in microseconds. Training takes one torch step for each.",
    )
    learnable: bool = setting(default=True, init=False)
    learn: Collection[str] = setting(
        default=LEARNED_PARTS,
        check=lambda _, parts: tuple(one_of("each of learn", p, LEARNED_PARTS) for p in parts),
        is_fixed=True,
        doc='Which parts get gradients, beside `weight`: `"gains"`, one for each cell; '
        '`"inhibition"`, its weight apart from the excitation\'s; `"time_constants"`, those of '
        "the membrane and of both synapses.",
    )


def kick_per_weight(tau_syn_ms: float, neuron: Neuron, dt: int) -> float:
    """What a unit of weight adds to a trace: its mean over the step, times `dt / C`."""
    return -math.expm1(-dt / 1000 / tau_syn_ms) * tau_syn_ms / neuron.capacitance_nf


@lru_cache(maxsize=32)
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
