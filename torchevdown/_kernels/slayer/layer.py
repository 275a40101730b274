"""A layer of Loihi neurons over time, from sparse spikes to sparse spikes.

The spikes of step `t` are `indices[offsets[t] : offsets[t + 1]]`.
"""

import numpy as np

from torchevdown._kernels.compiler import inline, kernel, rare
from torchevdown._kernels.slayer.neuron import (
    DRIVE_LIMIT,
    RECORD_FLOOR,
    RECORD_SHIFT,
    charge,
    fire,
    step_back,
)
from torchevdown._kernels.slayer.synapse import Wiring, add_drive

_WORD = 8  # spike flags tested at once


@rare
def _step_neurons(
    drive: np.ndarray,
    gain: np.float32,
    currents: np.ndarray,
    voltages: np.ndarray,
    fired: np.ndarray,
    record: np.ndarray,
) -> None:
    for n in range(drive.size):
        amount = np.int32(min(max(drive[n] * gain, -DRIVE_LIMIT), DRIVE_LIMIT))
        drive[n] = 0
        currents[n], voltage = charge(currents[n], voltages[n], amount)
        fired[n], voltages[n], reported = fire(voltage)
        record[n] = max(np.int32(reported >> RECORD_SHIFT), np.int32(RECORD_FLOOR))


@inline
def _list_fired(fired: np.ndarray, spikes: np.ndarray, count: int) -> int:
    words = fired.view(np.uint64)
    for word in range(words.size):
        if words[word]:
            for n in range(word * _WORD, (word + 1) * _WORD):
                spikes[np.uintp(count)] = n  # kept only if it fired: no branch to mispredict
                count += fired[np.uintp(n)]
    return count


@kernel
def _run_steps(
    inputs: tuple[np.ndarray, np.ndarray, np.ndarray, Wiring, np.ndarray, np.float32],
    state: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    record: np.ndarray,
    ends: np.ndarray,
    spikes: np.ndarray,
    start: int,
) -> int:
    """Run from step `start`. Returns the step for which `spikes` has no room, or 0 at the end."""
    offsets, indices, kept, wiring, table, gain = inputs
    drive, currents, voltages, fired = state
    for t in range(start, offsets.size - 2):
        if ends[t + 1] + fired.size > spikes.size:
            return t
        add_drive(drive, indices[offsets[t] : offsets[t + 1]], kept, wiring, table)
        _step_neurons(drive, gain, currents, voltages, fired, record[(t + 1) % len(record)])
        ends[t + 2] = _list_fired(fired, spikes, ends[t + 1])
    return 0


def run_layer(
    offsets: np.ndarray,
    indices: np.ndarray,
    kept: np.ndarray,
    wiring: Wiring,
    table: np.ndarray,
    gain: np.float32,
    record: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Offsets and indices of one sample's output spikes, delayed by a step.

    `record` is int16 [steps, neurons]. Row `t` gets the voltage behind the output of step `t`.
    A single row is scratch, for a pass that needs no gradient.
    """
    steps, size = offsets.size - 1, record.shape[1]
    inputs = offsets, indices, kept, wiring, table, gain
    fired = np.zeros(-(-size // _WORD) * _WORD, np.uint8)
    state = np.zeros(size, np.float32), np.zeros(size, np.int32), np.zeros(size, np.int32), fired
    ends = np.zeros(steps + 1, np.int64)
    spikes = np.empty((steps // 64 + 2) * fired.size, np.int32)
    record[:2] = 0
    step = 1  # the neurons skip step 0
    while step := _run_steps(inputs, state, record, ends, spikes, step):
        spikes = np.concatenate((spikes, spikes))
    return ends, spikes[: ends[steps]]


@rare
def _step_neurons_back(
    row: np.ndarray,
    voltages: np.ndarray,
    current_grads: np.ndarray,
    voltage_grads: np.ndarray,
    gain: np.float32,
) -> None:
    # Inlined into a loop that counts down, LLVM's check for overlap picks the scalar version.
    for n in range(row.size):
        spike_grad, current_grad = row[n], current_grads[n]
        row[n] = current_grad * gain
        current_grads[n], voltage_grads[n] = step_back(
            current_grad, voltage_grads[n], spike_grad, np.float32(voltages[n])
        )


@kernel
def run_neurons_back(
    grad: np.ndarray, record: np.ndarray, state: np.ndarray, gain: np.float32
) -> None:
    """Turn the gradient of one sample's spikes [some steps, neurons] into its drive's, in place.

    `state` [2, neurons] carries over to the steps before these.
    """
    for t in range(len(grad) - 1, -1, -1):
        _step_neurons_back(grad[t], record[t], state[0], state[1], gain)
