"""The neuron of `LIFPool`."""

import math
from dataclasses import dataclass, fields

from torchevdown._arguments import number


@dataclass(frozen=True)
class Neuron:
    """A leaky integrate-and-fire neuron: PyNN's `IF_cond_exp` or `IF_curr_exp`, in PyNN's units.

    The defaults are the paper's Table 1, and PyNN's own where the paper is silent::

        C dv/dt = C (v_rest - v) / tau_m + g_exc (e_rev_exc - v) + g_inh (e_rev_inh - v)
        dg/dt   = -g / tau_syn

    With current synapses, the last two terms of the first line are `i_exc - i_inh`.

    Args:
        v_rest_mv: The resting potential.
        v_reset_mv: The potential after a spike.
        v_thresh_mv: The threshold.
        tau_m_ms: The membrane's time constant.
        tau_refrac_ms: The refractory period.
        tau_syn_exc_ms: The excitatory synapse's time constant.
        tau_syn_inh_ms: The inhibitory synapse's.
        capacitance_nf: Of the membrane.
        e_rev_exc_mv: The excitatory reversal potential.
        e_rev_inh_mv: The inhibitory one.

    Raises:
        ValueError: A value is out of range, or the neuron would always or never fire.
    """

    v_rest_mv: float = -65.0
    v_reset_mv: float = -65.0
    v_thresh_mv: float = -50.0
    tau_m_ms: float = 20.0
    tau_refrac_ms: float = 0.1
    tau_syn_exc_ms: float = 5.0
    tau_syn_inh_ms: float = 5.0
    capacitance_nf: float = 1.0
    e_rev_exc_mv: float = 0.0
    e_rev_inh_mv: float = -70.0

    def __post_init__(self) -> None:
        for field in fields(self):
            limits = _LIMITS.get(field.name, (-1e3, 1e3))
            value = number(field.name, getattr(self, field.name), *limits)
            object.__setattr__(self, field.name, value)
        if max(self.v_rest_mv, self.v_reset_mv, self.e_rev_inh_mv) + 1e-3 > self.v_thresh_mv:
            raise ValueError(
                "v_thresh_mv must be above v_rest_mv, v_reset_mv and e_rev_inh_mv, or the neuron "
                "fires with no excitation"
            )
        if self.e_rev_exc_mv <= self.v_thresh_mv:
            raise ValueError("e_rev_exc_mv must be above v_thresh_mv, or the neuron never fires")

    def hold_steps(self, dt: int) -> int:
        """Express the refractory period in steps.

        Args:
            dt: The step, in microseconds.

        Returns:
            How many steps the neuron stays at reset after a spike.
        """
        return math.ceil(round(self.tau_refrac_ms * 1000 / dt, 9))


_LIMITS = {
    "tau_m_ms": (1e-3, 1e9),
    "tau_refrac_ms": (0.0, 1e4),
    "tau_syn_exc_ms": (1e-3, 1e3),
    "tau_syn_inh_ms": (1e-3, 1e3),
    "capacitance_nf": (1e-3, 1e3),
}
