"""The LIF pools as modules: what they add to their methods needs torch."""

from __future__ import annotations

import copy
import dataclasses
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from torchevdown import methods
from torchevdown._arguments import one_of
from torchevdown._downscalers.base import Downscaler
from torchevdown._grid import Grid
from torchevdown._neuron import Neuron
from torchevdown._streams import Stage

if TYPE_CHECKING:
    from torchevdown._downscalers.lif_layer import LIFPoolLayer

_TAUS = "tau_m_ms", "tau_syn_exc_ms", "tau_syn_inh_ms"
# A learned value stays within this many e-folds of where it began.
_REACH = 4.0


class LIFPool(methods.LIFPool, Downscaler):
    def layer(self, *, time_window: int, batch_first: bool) -> LIFPoolLayer:
        """Make the same neurons on frames, in norse.

        Both arguments are required, because a tensor shows neither its step nor its axis order.

        Args:
            time_window: The length of one frame in microseconds. It must equal `dt`.
            batch_first: Frames are `[batch, time, 2, H, W]`, not `[time, batch, 2, H, W]`.

        Returns:
            A module that shares this one's parameters.

        Raises:
            ValueError: `time_window` is not `dt`, or there is no `sensor_size`.
        """
        from torchevdown._downscalers.lif_layer import LIFPoolLayer  # Late: norse is slow to load.

        if time_window != self.dt:
            raise ValueError(
                f"frames of {time_window} microseconds do not match dt={self.dt}; make the frames "
                f"with time_window={self.dt}, or the LIFPool with dt={time_window}"
            )
        return LIFPoolLayer(self, self.grid, one_of("batch_first", batch_first, (True, False)))

    def cell_weights(self, grid: Grid | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """Compute the weights of each cell's synapses.

        Args:
            grid: By default the pool's own.

        Returns:
            The excitatory and the inhibitory weights, `[height, width]`. Both are positive, in the
            units of `weight`, and carry its gradient.
        """
        grid, weight = grid or self.grid, self.weight
        self._checked("weight", weight.item())
        convert = partial(torch.as_tensor, dtype=weight.dtype, device=weight.device)
        gains, excitatory, inhibitory = self._weights(grid, weight, convert)
        gains = gains.view(grid.height, grid.width)
        return gains * excitatory, gains * inhibitory

    def time_constants(self) -> tuple[torch.Tensor, ...]:
        """List the time constants as the layer takes them.

        Returns:
            Those of the membrane, the excitation and the inhibition, in ms.
        """
        return self.weight.new_tensor([getattr(self.neuron, name) for name in _TAUS]).unbind()

    def open(self, grid: Grid) -> Stage:
        if self.backend != "norse":
            return super().open(grid)
        from torchevdown._downscalers.lif_norse import norse_stage

        return norse_stage(copy.deepcopy(self).cpu(), grid)


class LearnedLIFPool(methods.LearnedLIFPool, LIFPool):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._add_tensor(
            "log_gains", np.zeros((self.grid.height, self.grid.width)), "gains" in self.learn
        )
        self._add_tensor("log_inhibition", 0.0, "inhibition" in self.learn)
        self._add_tensor("log_taus", np.zeros(len(_TAUS)), "time_constants" in self.learn)

    if not TYPE_CHECKING:

        @property
        def neuron(self) -> Neuron:
            """With the learned time constants."""
            return _with_taus(self._first_neuron, *self._logarithms()[2].tolist())

        @neuron.setter
        def neuron(self, neuron: Neuron) -> None:
            self._first_neuron = neuron

    def time_constants(self) -> tuple[torch.Tensor, ...]:
        log_taus = self._logarithms()[2]
        first = log_taus.new_tensor([getattr(self._first_neuron, name) for name in _TAUS])
        return (first * _factor(log_taus)).unbind()

    def _logarithms(self) -> tuple[Any, Any, Any]:
        return self.log_gains, self.log_inhibition, self.log_taus

    def _weights(self, grid: Grid, weight: Any, convert: Any) -> tuple[Any, Any, Any]:
        gains, excitatory, inhibitory = super()._weights(grid, weight, convert)
        log_gains, log_inhibition, _ = self._logarithms()
        if not isinstance(weight, torch.Tensor):
            log_gains = log_gains.numpy(force=True).astype(np.float32)
            log_inhibition = log_inhibition.numpy(force=True)
        return gains * _factor(log_gains).ravel(), excitatory, inhibitory * _factor(log_inhibition)


def _factor(logarithm: Any) -> Any:
    """For a tensor or, where torch's overhead would show in a short call, an array."""
    library = torch if isinstance(logarithm, torch.Tensor) else np
    return library.exp(logarithm.clip(-_REACH, _REACH))


@lru_cache(maxsize=32)
def _with_taus(neuron: Neuron, *log_taus: float) -> Neuron:
    factors = zip(_TAUS, _factor(np.array(log_taus)), strict=True)
    return dataclasses.replace(neuron, **{name: getattr(neuron, name) * f for name, f in factors})
