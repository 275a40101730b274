from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from torchevdown.arguments import one_of
from torchevdown.downscalers.base import Factor
from torchevdown.downscalers.lif_pool import LIFPool
from torchevdown.grid import Grid
from torchevdown.neuron import Neuron

_PARTS = {"gains": "log_gains", "inhibition": "log_inhibition", "time_constants": "log_taus"}
_TAUS = "tau_m_ms", "tau_syn_exc_ms", "tau_syn_inh_ms"
# A learned value stays within this many e-folds of where it began.
_REACH = 4.0


class LearnedLIFPool(LIFPool):
    """A `LIFPool` with more to learn through `layer()`. Untrained, it is the plain one.

    Each part is a logarithmic factor on the plain value, so it stays positive. The event kernel
    and the exporters take the learned values as they are.

    Args:
        learn: Which parts get gradients, beside `weight`: `"gains"`, one for each cell;
            `"inhibition"`, its weight apart from the excitation's; `"time_constants"`, those of
            the membrane and of both synapses.
        dt: As in `LIFPool`, but 1000 by default: training takes one torch step for each.

    See `LIFPool` for the other arguments. The sensor's size must be fixed.
    """

    log_gains: torch.Tensor
    log_inhibition: torch.Tensor
    log_taus: torch.Tensor

    def __init__(
        self,
        sensor_size: Sequence[int],
        factor: Factor | None = None,
        *,
        learn: Collection[str] = tuple(_PARTS),
        dt: int = 1000,
        **options: Any,
    ) -> None:
        super().__init__(sensor_size, factor, dt=dt, learnable=True, **options)
        self.learn = tuple(one_of("each of learn", part, _PARTS) for part in learn)
        shapes = (self.grid.height, self.grid.width), (), (len(_TAUS),)
        for (part, name), shape in zip(_PARTS.items(), shapes, strict=True):
            self._add_tunable(name, np.zeros(shape), learnable=part in self.learn)

    @property
    def neuron(self) -> Neuron:
        """With the learned time constants."""
        return _with_taus(self._first_neuron, *self.log_taus.tolist())

    @neuron.setter
    def neuron(self, neuron: Neuron) -> None:
        self._first_neuron = neuron

    def time_constants(self) -> tuple[torch.Tensor, ...]:
        first = self.log_taus.new_tensor([getattr(self._first_neuron, name) for name in _TAUS])
        return (first * _factor(self.log_taus)).unbind()

    def cell_weights(self, grid: Grid | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        excitatory, inhibitory = super().cell_weights(grid)
        gains = _factor(self.log_gains)
        return excitatory * gains, inhibitory * gains * _factor(self.log_inhibition)

    def _kicks(self, grid: Grid) -> tuple[np.ndarray, float, float]:
        gains, excitatory, inhibitory = super()._kicks(grid)
        gains = gains * _factor(self.log_gains.numpy(force=True).astype(np.float32).ravel())
        return gains, excitatory, inhibitory * _factor(self.log_inhibition.numpy(force=True)).item()

    def _settings(self) -> dict[str, Any]:
        settings = super()._settings()
        del settings["learnable"]
        return {**settings, "learn": self.learn}


def _factor(logarithm: Any) -> Any:
    """For a tensor or, where torch's overhead would show in a short call, an array."""
    library = torch if isinstance(logarithm, torch.Tensor) else np
    return library.exp(logarithm.clip(-_REACH, _REACH))


@lru_cache(maxsize=32)
def _with_taus(neuron: Neuron, *log_taus: float) -> Neuron:
    factors = zip(_TAUS, _factor(np.array(log_taus)), strict=True)
    return dataclasses.replace(neuron, **{name: getattr(neuron, name) * f for name, f in factors})
