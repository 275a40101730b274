"""Every method, for the tests that hold for all of them."""

from functools import partial

import pytest

from torchevdown import EventCount, Funnel, LIFPool, LogLuminance

OFFLINE = {
    "linear": partial(LogLuminance, interpolation="linear"),
    "cubic": partial(LogLuminance, interpolation="cubic"),
}
STREAMING = {
    "funnel": Funnel,
    "funnel_unmerged": partial(Funnel, merge=False),
    "event_count": EventCount,
    "constant": partial(LogLuminance, mode="constant"),
    "linear_live": partial(LogLuminance, interpolation="linear", mode="extrapolate"),
    "cubic_live": partial(LogLuminance, interpolation="cubic", mode="extrapolate"),
    "lif_mutual": LIFPool,
    "lif_separate": partial(LIFPool, mutual=False, dt=1000),
    "lif_current": partial(LIFPool, synapse="current"),
}
METHODS = STREAMING | OFFLINE

every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
every_streaming_method = pytest.mark.parametrize("method", STREAMING.values(), ids=STREAMING)
