"""Training a `LIFPool` with its classifier, while it keeps a set share of the events."""

import math
from collections.abc import Callable

import torch

from torchevdown._downscalers import LIFPool
from torchevdown._kernels.slayer.binning import STEP_US

# Pricing costs a second backward pass through the layer.
_STEPS_BETWEEN_PRICINGS = 4
_PRICE_MEMORY = 0.7
_FEEDBACK = 0.3


class BudgetedLayer:
    """The overall `weight` holds the budget by feedback, and gradients shape everything else.

    Left alone, the loss would ask every parameter for more spikes. So spikes get a price, the
    Lagrange multiplier at which loss plus price is flat in `weight`. What remains of the gradient
    moves spikes to where they are worth most.
    """

    def __init__(self, pool: LIFPool, keep: float) -> None:
        if STEP_US % pool.dt:
            raise ValueError(f"a learned downscaler's dt must divide the classifier's {STEP_US} us")
        self._pool, self._keep = pool, keep
        self._layer = pool.layer(time_window=pool.dt, batch_first=False)
        # Running means of the slopes, in the weight, of the loss and of the spike count.
        self.sensitivities = [0.0, 0.0]
        self._count_slope: torch.Tensor | None = None
        self._share = torch.tensor(keep)

    def shaping_parameters(self) -> list[torch.nn.Parameter]:
        return [p for p in self._pool.parameters() if p is not self._pool.weight]

    def spikes(self, counts: torch.Tensor, step: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Spike counts `[batch, milliseconds, 2, height, width]`, and their price."""
        spikes, _ = self._layer.integrate(counts)
        count = spikes.sum() / counts.shape[1]
        self._share = spikes.detach().sum() / counts.sum().clamp(min=1)
        self._count_slope = None
        if step % _STEPS_BETWEEN_PRICINGS == 0:
            (self._count_slope,) = torch.autograd.grad(count, self._pool.weight, retain_graph=True)
        # A spike is stamped at the end of its step, which is the start of the next.
        stamped = torch.cat([torch.zeros_like(spikes[:1]), spikes[:-1]])
        summed = stamped.unflatten(0, (-1, STEP_US // self._pool.dt)).sum(1)
        return summed.transpose(0, 1), self._price() * count

    @torch.no_grad()
    def hold(self, mean_over_processes: Callable[[torch.Tensor], torch.Tensor]) -> None:
        """After the backward pass: learn the price, and steer the weight towards the budget."""
        weight = self._pool.weight
        if self._count_slope is not None and weight.grad is not None:
            count_slope = mean_over_processes(self._count_slope).item()
            slopes = weight.grad.item() - self._price() * count_slope, count_slope
            pairs = zip(self.sensitivities, slopes, strict=True)
            self.sensitivities = [_PRICE_MEMORY * mean + slope for mean, slope in pairs]
        weight.grad = None
        excess = mean_over_processes(self._share).item() / self._keep
        weight *= math.pow(min(max(excess, 0.5), 2.0), -_FEEDBACK)

    def _price(self) -> float:
        loss_slope, count_slope = self.sensitivities
        return -loss_slope / count_slope if count_slope > 0 else 0.0
