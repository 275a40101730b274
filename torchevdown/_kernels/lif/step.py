"""One time step of a LIF neuron, and the table that jumps over many quiet ones.

Potentials are in mV above rest. A synapse's `trace` is its mean conductance over the coming step
times `dt / C`, which has no unit; for a current synapse it is the same product, in mV.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from torchevdown._kernels.compiler import inline, kernel

# The most conductance, summed over all the steps to come, with which a neuron may sleep. Up to
# here a quadratic in the traces gives the potential after a jump to about a microvolt.
SLEEP_CONDUCTANCE = 0.2
# Smaller traces move no float32 potential. The floor keeps them from going denormal, which is slow.
TRACE_FLOOR = 1e-20
_LONGEST_JUMP = 4096
# An event in a sleeping cell costs about as much as this many steps of one that is awake.
_PATIENCE = 16
# In a step as long as the time constants, a conductance that fires saturates, and the leak takes
# far less than `_early_input_share` says. This floor keeps the count near NEST's.
_LEAST_SHARE = 0.9
# A row of the jump table: three quadratics in the traces, then each trace's decay.
KEEP, FROM_EXC, FROM_INH, EXC_DECAY, INH_DECAY = 0, 6, 12, 18, 19


class Rule(NamedTuple):
    """The constants of the step. `shunt` is 1 for conductances and 0 for currents."""

    leak: Any
    shunt: Any
    # With `_early_input_share`. For currents they are that alone, and its negative.
    exc_reversal: Any
    inh_reversal: Any
    exc_decay: Any
    inh_decay: Any
    # The sum of a trace over all the steps to come, as a multiple of its present value.
    exc_tail: Any
    inh_tail: Any
    # exp(leak + g) - 1 as a quartic in the conductance g, exact for the leak alone.
    growth0: Any
    growth1: Any
    growth2: Any
    growth3: Any
    growth4: Any
    threshold: Any
    reset: Any
    hold: Any
    # Inhibition alone can lift the potential this far.
    floor: Any
    # In events. What one in every `_PATIENCE` steps leaves in the excitation, just before the next.
    quiet_trace: Any


def make_rule(
    leak: float,
    exc_rate: float,
    inh_rate: float,
    reversals: tuple[float, float] | None,
    threshold: float,
    reset: float,
    hold: int,
) -> Rule:
    """`leak` and the rates are `dt / tau`. Current synapses have no `reversals`."""
    shunt = float(reversals is not None)
    exc_reversal, inh_reversal = reversals or (1.0, -1.0)
    exc_reversal *= max(_early_input_share(leak, exc_rate), shunt * _LEAST_SHARE)
    inh_reversal *= max(_early_input_share(leak, inh_rate), shunt * _LEAST_SHARE)
    growth = shunt * math.exp(min(leak, 20.0))
    return Rule(
        leak, shunt, exc_reversal, inh_reversal,
        math.exp(-exc_rate), math.exp(-inh_rate),
        -1 / math.expm1(-exc_rate), -1 / math.expm1(-inh_rate),
        math.expm1(min(leak, 20.0)), growth, growth / 2, growth / 6, growth / 24,
        threshold, reset, float(hold), max(inh_reversal, 0.0),
        1 / math.expm1(min(exc_rate * _PATIENCE, 20.0)),
    )  # fmt: skip


def _early_input_share(leak: float, rate: float) -> float:
    """What is left of a decaying input at the end of a step, over what is left of its mean.

    It comes early in the step, so more of it leaks. Scaling the drive by this is exact for a
    current, and removes the leading error for a conductance.
    """

    def mean_decay(exponent: float) -> float:
        return -math.expm1(-exponent) / exponent if exponent else 1.0

    left = math.exp(-min(leak, rate)) * mean_decay(abs(rate - leak))
    return left / (mean_decay(leak) * mean_decay(rate))


@inline
def step_gain(rule: Rule, traces: Any, capped: Any) -> tuple[Any, Any]:
    """`z`, the leak and the conductance together, and `(1 - exp(-z)) / z` with one division.

    That tends to `1 / z` as the true one does, so a burst pulls the potential to the reversal
    potential and no further. `capped` is the traces' sum, limited so that its powers stay finite.
    """
    high = rule.growth2 + capped * (rule.growth3 + capped * rule.growth4)
    growth = rule.growth0 + capped * (rule.growth1 + capped * high)
    total = rule.leak + rule.shunt * traces
    return total, growth / (total + total * growth)


@inline
def integrate(rule: Rule, v: Any, exc: Any, inh: Any, total_and_gain: Any) -> Any:
    total, gain = total_and_gain
    return v + gain * (exc * rule.exc_reversal + inh * rule.inh_reversal - total * v)


@inline
def cannot_fire(rule: Rule, v: Any, exc: Any) -> Any:
    """True if all the excitation still to come, with no leak, would not reach the threshold."""
    rise = exc * rule.exc_tail
    from_here = v + rise * (rule.exc_reversal - rule.shunt * v)
    from_floor = rule.floor + rise * (rule.exc_reversal - rule.shunt * rule.floor)
    return (from_here < rule.threshold) & (from_floor < rule.threshold)


@inline
def can_sleep(rule: Rule, v: Any, exc: Any, inh: Any) -> Any:
    conductance = rule.shunt * (exc * rule.exc_tail + inh * rule.inh_tail)
    return (conductance < np.float32(SLEEP_CONDUCTANCE)) & cannot_fire(rule, v, exc)


@inline
def jump(rule: Rule, row: np.ndarray, neuron: Any, is_tied: bool) -> tuple[Any, Any, Any]:
    """A sleeping neuron's potential and traces after the steps that `row` stands for."""
    v, exc, inh = neuron
    e, i = rule.shunt * exc, rule.shunt * inh
    v = _quadratic(row, KEEP, e, i, is_tied) * v + _quadratic(row, FROM_EXC, e, i, is_tied) * exc
    v += _quadratic(row, FROM_INH, e, i, is_tied) * inh
    floor = np.float32(TRACE_FLOOR)
    return v, exc * row[EXC_DECAY] + floor, inh * row[INH_DECAY] + floor


@inline
def _quadratic(row: np.ndarray, at: int, e: Any, i: Any, is_tied: bool) -> Any:
    if is_tied:  # Traces that decay alike count only by their sum.
        return row[at] + (e + i) * (row[at + 1] + (e + i) * row[at + 3])
    in_e = row[at + 1] + e * row[at + 3] + i * row[at + 4]
    return row[at] + e * in_e + i * (row[at + 2] + i * row[at + 5])


def jump_table(rule: Rule) -> np.ndarray:
    """Row `n` jumps `n` steps. It is fitted to the step itself, over the traces that may sleep."""
    steps = min(math.ceil(18 * max(rule.exc_tail, rule.inh_tail)), _LONGEST_JUMP)
    shares = np.array([(e, i) for e in range(7) for i in range(7 - e)]) / 6 * SLEEP_CONDUCTANCE
    responses = np.empty((steps + 1, 3, len(shares)))
    _trace_responses(rule, shares[:, 0] / rule.exc_tail, shares[:, 1] / rule.inh_tail, responses)
    e, i = shares.T
    fit = np.linalg.pinv(np.stack([np.ones_like(e), e, i, e * e, e * i, i * i], axis=1))
    e, i = rule.exc_tail, rule.inh_tail
    quadratics = np.einsum("nks,cs->nkc", responses, fit) * [1, e, i, e * e, e * i, i * i]
    decays = np.power([rule.exc_decay, rule.inh_decay], np.arange(steps + 1)[:, None])
    table = np.hstack([quadratics.reshape(steps + 1, -1), decays])
    return np.where(abs(table) < 1e-15, 0, table).astype(np.float32)


@kernel
def _trace_responses(rule: Rule, excs: np.ndarray, inhs: np.ndarray, out: np.ndarray) -> None:
    """Under each pair of traces: what a unit of potential, and of each drive, has become."""
    for sample in range(len(excs)):
        keep, from_exc, from_inh = 1.0, 0.0, 0.0
        exc_left = inh_left = 1.0
        for step in range(len(out)):
            out[step, KEEP // 6, sample] = keep
            out[step, FROM_EXC // 6, sample], out[step, FROM_INH // 6, sample] = from_exc, from_inh
            traces = excs[sample] * exc_left + inhs[sample] * inh_left
            gain = step_gain(rule, traces, traces)
            keep = integrate(rule, keep, 0.0, 0.0, gain)
            from_exc = integrate(rule, from_exc, exc_left, 0.0, gain)
            from_inh = integrate(rule, from_inh, 0.0, inh_left, gain)
            exc_left, inh_left = exc_left * rule.exc_decay, inh_left * rule.inh_decay
