"""Every method, for the tests that hold for all of them."""

from functools import partial

import pytest
import torch

from torchevdown import (
    AdaptivePool,
    Chain,
    CoarseTime,
    DensitySample,
    EventCount,
    EveryKth,
    Funnel,
    HotPixelFilter,
    LearnedLIFPool,
    LIFPool,
    LogLuminance,
    RandomSample,
    RateLimit,
)


def chained(size, factor=None, **geometry):
    """The first stage holds times back, and the last fires with no event to cause it."""
    live = LogLuminance(
        size if "crop" in geometry else None, factor, **geometry, mode="extrapolate"
    )
    return Chain(CoarseTime(size, step=50), live)


def limited(size, factor=None, **geometry):
    return RateLimit(EventCount(size, factor, **geometry, threshold=0.25), rate=5000)


def learned(size, factor=None, **geometry):
    """As if trained: no part is where it began."""
    down = LearnedLIFPool(size, factor, **geometry)
    generator = torch.Generator().manual_seed(0)
    for part in (down.log_gains, down.log_inhibition, down.log_taus):
        part.data.uniform_(-0.2, 0.2, generator=generator)
    return down


OFFLINE = {
    "linear": partial(LogLuminance, interpolation="linear"),
    "cubic": partial(LogLuminance, interpolation="cubic"),
}
STREAMING = {
    "adaptive": AdaptivePool,
    "adaptive_current": partial(AdaptivePool, inhibition="current"),
    "funnel": Funnel,
    "funnel_unmerged": partial(Funnel, merge=False),
    "event_count": EventCount,
    "constant": partial(LogLuminance, mode="constant"),
    "linear_live": partial(LogLuminance, interpolation="linear", mode="extrapolate"),
    "cubic_live": partial(LogLuminance, interpolation="cubic", mode="extrapolate"),
    "lif_mutual": LIFPool,
    "lif_separate": partial(LIFPool, mutual=False, dt=1000),
    "lif_current": partial(LIFPool, synapse="current"),
    "lif_learned": learned,
    "coarse_time": CoarseTime,
    "every_kth": partial(EveryKth, k=2.7),
    "random": RandomSample,
    "density": DensitySample,
    "hot_pixels": HotPixelFilter,
    "chained": chained,
    "limited": limited,
}
METHODS = STREAMING | OFFLINE

SAMPLERS = "hot_pixels", "coarse_time", "every_kth", "random", "density"
# Their choice depends on the very time and polarity of an event.
HASHING = "random", "density"


def every_method_but(*names):
    methods = {name: method for name, method in METHODS.items() if name not in names}
    return pytest.mark.parametrize("method", methods.values(), ids=methods)


every_method = every_method_but()
# The learned pool has a gain for each cell, so it needs a sensor_size.
every_method_of_any_size = every_method_but("lif_learned")
every_streaming_method = every_method_but(*OFFLINE)
