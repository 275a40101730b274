"""The paper's figure 2: the two neurons behind one 2x2 patch of a recording."""

import numpy as np
import torch
from matplotlib.figure import Figure

from torchevdown._downscalers import LIFPool
from torchevdown._neuron import Neuron
from torchevdown.pictures import OFF_COLOUR, ON_COLOUR

_STEP_US, _STEPS = 100, 1000
_NEURON = Neuron()  # The paper's.


def draw_membranes(events: np.ndarray) -> Figure:
    counts = _liveliest_patch(events)
    times = np.arange(_STEPS) * _STEP_US / 1000
    figure = Figure((10, 4.6), layout="constrained")
    inputs, *panels = figure.subplots(3, sharex=True, height_ratios=(1, 2, 2))
    colours = OFF_COLOUR, ON_COLOUR
    inputs.eventplot([times[column > 0] for column in counts.T], colors=colours, linelengths=0.8)
    inputs.set(yticks=(0, 1), yticklabels=("OFF", "ON"), ylabel="input", ylim=(-0.6, 1.6))
    for axes, mutual in zip(panels, (False, True), strict=True):
        pool = LIFPool((2, 2), 2, mutual=mutual, dt=_STEP_US)
        volts, spikes = membrane_traces(pool, counts)
        threshold = _NEURON.v_thresh_mv
        axes.axhline(threshold, color="grey", linestyle="--", label="threshold")
        for channel, name in enumerate(("OFF", "ON")):
            axes.plot(times, volts[:, channel], color=colours[channel], label=f"{name} neuron")
            fired = times[spikes[:, channel] > 0]
            axes.plot(fired, np.full(len(fired), threshold + 2), "v", color=colours[channel])
        axes.set(ylabel="membrane (mV)", ymargin=0.12)
        kind = "mutual" if mutual else "separate"
        axes.set_title(f"{kind}: {int(spikes.sum())} events out", loc="left", fontsize=10)
    panels[-1].set_xlabel("time (ms)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    return figure


@torch.no_grad()
def membrane_traces(pool: LIFPool, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One cell's potentials in mV and its spikes. They and `counts` are `[steps, 2]`."""
    layer, state, steps = pool.layer(time_window=pool.dt, batch_first=False), None, []
    for frame in torch.from_numpy(counts).float().view(-1, 1, 2, 1, 1):
        spikes, state = layer.integrate(frame, state)
        steps.append([(state.v + _NEURON.v_rest_mv).ravel().tolist(), spikes.ravel().tolist()])
    volts, fired = np.array(steps).swapaxes(0, 1)
    return volts, fired


def _liveliest_patch(events: np.ndarray) -> np.ndarray:
    """The counts of the patch and stretch that has the most events of its rarer polarity."""
    stretch, step = np.divmod((events["t"] - events["t"].min()) // _STEP_US, _STEPS)
    places = np.stack([stretch, events["y"] // 2, events["x"] // 2]).astype(np.int64)
    _, which = np.unique(np.ravel_multi_index(places, places.max(axis=1) + 1), return_inverse=True)
    is_on = events["p"] > 0
    chosen = which == np.minimum(np.bincount(which, is_on), np.bincount(which, ~is_on)).argmax()
    return np.bincount(2 * step[chosen] + is_on[chosen], minlength=2 * _STEPS).reshape(-1, 2)
