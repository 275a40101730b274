import math
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from torchevdown._grid import Grid, Keys
from torchevdown._kernels.adaptive import (
    Wiring,
    make_wiring,
    new_state,
    pool_by_currents,
    pool_by_thresholds,
)
from torchevdown._streams import OnePassStage, Stage
from torchevdown.methods._base import Method
from torchevdown.methods._settings import Tunable, Tuned, setting

DEFAULT_STRENGTH = 3.0


class Circuit(NamedTuple):
    """The constants of an `AdaptivePool`, in units of one input event's rise in potential.

    A spike adds a weight to the inhibition `i` of each neuron that it reaches. With
    `inhibition="current"`, a neuron follows `tau_m dv/dt = -v - i` and fires at its floor.
    Otherwise it follows `tau_m dv/dt = -v`, and fires at `max(floor, i ** 2)`.

    Attributes:
        tau_m_ms: The time constant of the potential.
        tau_inh_ms: That of the inhibition.
        own: The weight onto the neuron itself, `strength` included, as in the next two.
        neighbour: Onto the neurons of the same polarity in the eight cells around it.
        wide: Also onto all neurons, itself included, in the 3x3 tiles around its own.
        tile: The side of a tile in cells. Cell `(x, y)` is in tile `(x // tile, y // tile)`.
        floors: The least potential at which each cell's neurons fire, `[height, width]`.
    """

    tau_m_ms: float
    tau_inh_ms: float
    own: float
    neighbour: float
    wide: float
    tile: int
    floors: np.ndarray


class AdaptivePool(Method):
    """Pools events with spiking neurons that inhibit their surroundings.

    Each cell has an ON and an OFF leaky neuron that counts its events. A spike raises the
    thresholds around it for a while. So busy edges send little more than faint ones, and one
    setting serves both quiet and busy scenes. The output has the time of the event that caused it.

    Example:
        >>> small = AdaptivePool((128, 128), factor=4).calibrate(events, keep=0.025)(events)
    """

    strength: Tuned = setting(
        default=DEFAULT_STRENGTH,
        tunable=Tunable(fewest_at=1e6, most_at=1e-6),
        doc="Of the inhibition. A higher one gives fewer events.",
    )
    inhibition: Literal["threshold", "current"] = setting(
        default="threshold",
        sets_unit=True,
        doc='Inhibition raises the threshold, or is a current into the membrane. `"current"` is a '
        "plain spiking network, which PyNN can build. It does not ignore hot pixels.",
    )

    def circuit(self) -> Circuit:
        """Compute the constants of the rule, for an exporter or a simulation of your own.

        Returns:
            The time constants, the weights and the floors at the present `strength`.

        Raises:
            ValueError: There is no `sensor_size`.
        """
        return _circuit(self.grid, self.tuned, self.inhibition == "current")

    def open(self, grid: Grid) -> Stage:
        is_current = self.inhibition == "current"
        keys, state = _keys(grid), new_state(_wiring(grid, self.tuned, is_current))
        loop = pool_by_currents if is_current else pool_by_thresholds
        return OnePassStage(grid, keys, loop, (keys.shift, *state))


def _circuit(grid: Grid, strength: float, is_current: bool) -> Circuit:
    # The floor keeps background noise out. It gives way when the budget is generous.
    relative, sides = strength / DEFAULT_STRENGTH, np.sqrt(grid.areas).reshape(grid.height, -1)
    if is_current:
        taus, weight, floors = (20.0, 100.0), strength, 1 + 0.37 * sides * min(relative, 1) ** 1.5
    else:
        # Rarer spikes need a longer memory. The area evens out the share kept at each factor.
        taus = 30.0, 60.0 * min(max(math.sqrt(relative), 1), 3)
        weight = math.sqrt(strength * 12 / grid.largest_area)
        floors = 1 + 0.44 * sides * relative**0.6
    return Circuit(*taus, weight, 0.3 * weight, 0.1 * weight, 4, floors)


@lru_cache(maxsize=16)
def _wiring(grid: Grid, strength: float, is_current: bool) -> Wiring:
    circuit = _circuit(grid, strength, is_current)
    taus = 1000 * circuit.tau_m_ms, 1000 * circuit.tau_inh_ms
    weights = circuit.own, circuit.neighbour, circuit.wide
    ignores_hot_pixels = (grid.areas.reshape(grid.height, -1) > 1) & (not is_current)
    return make_wiring(taus, weights, circuit.tile, circuit.floors, ignores_hot_pixels, is_current)


@lru_cache(maxsize=64)
def _keys(grid: Grid) -> Keys:
    return grid.pixel_keys_with_margin(1)
