"""`LIFPool` on frames, in norse."""

import math
from typing import Any, NamedTuple

import torch

from torchevdown._downscalers.norse_import import norse
from torchevdown._grid import Grid
from torchevdown._kernels.lif.step import Rule
from torchevdown.methods._lif_pool import step_rule

coba_lif, lif = norse.functional.coba_lif, norse.functional.lif
threshold = norse.functional.threshold.threshold


class LIFPoolState(NamedTuple):
    """The neurons between two frames, each field shaped like one output frame. All zeros is rest.

    `v` is in mV above rest. `exc` and `inh` are each synapse's mean over the last step, times
    `dt / C`. `hold` counts the steps left at reset.
    """

    v: torch.Tensor
    exc: torch.Tensor
    inh: torch.Tensor
    hold: torch.Tensor


class LIFPoolLayer(torch.nn.Module):
    """The neurons of a `LIFPool`, on any device and with gradients. Made by `LIFPool.layer()`.

    With `z = dt / tau_m + exc + inh`, one step is::

        exc <- exc * exp(-dt / tau_syn) + kick * (events of the neuron's own polarity)
        v   <- v + (1 - exp(-z)) / z * (exc * e_rev_exc + inh * e_rev_inh - z * v)

    and `inh` likewise from the other polarity. Each `e_rev` is lowered a little, for the input that
    comes early in the step and leaks. Spikes have norse's SuperSpike gradient.

    Shape:
        - Input: event counts `[time, batch, 2, H, W]`, OFF in channel 0. With `batch_first`,
          `[batch, time, 2, H, W]`. One sample is `[time, 2, H, W]` either way.
        - Output: spikes with the same leading axes and `[2, h, w]`, and the `LIFPoolState`.
          A spike in frame `k` is the event that the `LIFPool` stamps `(k + 1) * dt`.
    """

    def __init__(self, pool: Any, grid: Grid, batch_first: bool) -> None:
        super().__init__()
        self.pool, self.grid, self.batch_first = pool, grid, batch_first

    def extra_repr(self) -> str:
        return f"batch_first={self.batch_first}"

    def forward(
        self, frames: torch.Tensor, state: LIFPoolState | None = None
    ) -> tuple[torch.Tensor, LIFPoolState]:
        width, height = self.grid.sensor_size
        if not isinstance(frames, torch.Tensor):
            raise TypeError("frames must be a tensor; convert an array with torch.as_tensor")
        if frames.ndim not in (4, 5) or frames.shape[-3:] != (2, height, width):
            leading = "batch, time" if self.batch_first else "time, batch"
            raise ValueError(
                f"frames must be [{leading}, 2, {height}, {width}], with or without the batch; "
                f"got {list(frames.shape)}"
            )
        time_axis = int(self.batch_first and frames.ndim == 5)
        # Half precision cannot resolve one step's leak.
        counts = self._pooled(frames.to(torch.promote_types(frames.dtype, torch.float32)))
        spikes, state = self.integrate(counts.movedim(time_axis, 0), state)
        spikes = spikes.movedim(0, time_axis)
        return spikes.to(frames.dtype) if frames.is_floating_point() else spikes, state

    def _pooled(self, frames: torch.Tensor) -> torch.Tensor:
        x, y, width, height = self.grid.region
        frames, grid = frames[..., y : y + height, x : x + width], self.grid.inside
        for axis, cell_of, size in (
            (-2, grid.row_of, grid.height),
            (-1, grid.column_of, grid.width),
        ):
            shape = list(frames.shape)
            shape[axis] = size
            index = torch.from_numpy(cell_of).to(frames.device)
            frames = frames.new_zeros(shape).index_add_(axis, index, frames)
        return frames

    def integrate(
        self, counts: torch.Tensor, state: LIFPoolState | None = None
    ) -> tuple[torch.Tensor, LIFPoolState]:
        """As `forward`, for floating-point counts already summed by cell, with time first."""
        if state is None:
            state = LIFPoolState(*(counts.new_zeros(counts.shape[1:]) for _ in range(4)))
        elif state.v.shape != counts.shape[1:]:
            raise ValueError(
                f"the state is for output frames of {list(state.v.shape)}, but these give "
                f"{list(counts.shape[1:])}; pass state=None to start a new batch"
            )
        if len(counts) == 0:
            return counts, state
        rule = step_rule(self.pool.neuron, self.pool.synapse, self.pool.dt)
        exc_weights, inh_weights = self.pool.cell_weights(self.grid)
        tau_m, tau_exc, tau_inh = self.pool.time_constants()
        excs = self._traces(counts, exc_weights, tau_exc, state.exc)
        inhs = self._traces(counts.flip(-3), inh_weights, tau_inh, state.inh)
        leak = (self.pool.dt / 1000 / tau_m).to(counts)

        v, hold = state.v, state.hold
        spikes = []
        for exc, inh in zip(excs, inhs, strict=True):
            # norse has no refractory period, and the gradient through its reset can have the
            # wrong sign, so its own threshold is out of reach and both are done here.
            v = self._membrane_step(rule, v, exc, inh, leak).masked_fill(hold > 0, rule.reset)
            spikes.append(threshold(v - rule.threshold, "super", 1.0))
            fired = spikes[-1] > 0
            v = v.masked_fill(fired, rule.reset)
            hold = (hold - 1).clamp_(min=0).masked_fill_(fired, rule.hold)
        return torch.stack(spikes), LIFPoolState(v, excs[-1], inhs[-1], hold)

    def _traces(
        self, counts: torch.Tensor, weights: torch.Tensor, tau_ms: torch.Tensor, trace: torch.Tensor
    ) -> list[torch.Tensor]:
        lost = -torch.expm1(-self.pool.dt / 1000 / tau_ms)
        kicks = counts * (weights * lost * tau_ms / self.pool.neuron.capacitance_nf).to(counts)
        decay = (1 - lost).to(counts)
        return [trace := torch.addcmul(kick, trace, decay) for kick in kicks]

    def _membrane_step(
        self,
        rule: Rule,
        v: torch.Tensor,
        exc: torch.Tensor,
        inh: torch.Tensor,
        leak: torch.Tensor,
    ) -> torch.Tensor:
        """norse's Euler step, over the length of time that makes it the exponential one."""
        zero = v.new_zeros(())
        if self.pool.synapse == "current":
            current = lif.LIFParameters(
                tau_syn_inv=zero, tau_mem_inv=-torch.expm1(-leak), v_th=zero + math.inf
            )
            state = lif.LIFFeedForwardState(v, zero)
            drive = exc * (rule.exc_reversal / leak) + inh * (rule.inh_reversal / leak)
            return lif.lif_feed_forward_step(drive, state, current, dt=1.0)[1].v
        total = leak + exc + inh
        conductance = coba_lif.CobaLIFParameters(
            tau_syn_exc_inv=0.0,
            tau_syn_inh_inv=0.0,
            c_m_inv=-torch.expm1(-total) / total,
            g_l=leak,
            e_rev_E=rule.exc_reversal,
            e_rev_I=rule.inh_reversal,
            v_rest=0.0,
            v_reset=0.0,
            v_thresh=math.inf,
        )
        # Its one signed input would cancel simultaneous ON and OFF events, so both go in the state.
        state = coba_lif.CobaLIFFeedForwardState(v, exc, inh)
        return coba_lif.coba_lif_feed_forward_step(zero, state, conductance, dt=1.0)[1].v
