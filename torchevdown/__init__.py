"""Spatial downscaling of event-camera data, as PyTorch modules over compiled loops."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchevdown.baselines import TonicIntegrator as TonicIntegrator
    from torchevdown.downscalers.base import Downscaler as Downscaler
    from torchevdown.downscalers.calibration import Calibration as Calibration
    from torchevdown.downscalers.chain import Chain as Chain
    from torchevdown.downscalers.event_count import EventCount as EventCount
    from torchevdown.downscalers.funnel import Funnel as Funnel
    from torchevdown.downscalers.lif_learned import LearnedLIFPool as LearnedLIFPool
    from torchevdown.downscalers.lif_pool import LIFPool as LIFPool
    from torchevdown.downscalers.log_luminance import LogLuminance as LogLuminance
    from torchevdown.downscalers.rate_limit import RateLimit as RateLimit
    from torchevdown.downscalers.samplers import CoarseTime as CoarseTime
    from torchevdown.downscalers.samplers import DensitySample as DensitySample
    from torchevdown.downscalers.samplers import EveryKth as EveryKth
    from torchevdown.downscalers.samplers import RandomSample as RandomSample
    from torchevdown.events import Events as Events
    from torchevdown.frames import ToFrames as ToFrames
    from torchevdown.neuron import Neuron as Neuron
    from torchevdown.streams import Stream as Stream

# Loaded on first use, so that reading a file or asking for help never waits for torch.
_MODULE_OF = {
    "Calibration": "downscalers.calibration",
    "Chain": "downscalers.chain",
    "CoarseTime": "downscalers.samplers",
    "DensitySample": "downscalers.samplers",
    "Downscaler": "downscalers.base",
    "EventCount": "downscalers.event_count",
    "Events": "events",
    "EveryKth": "downscalers.samplers",
    "Funnel": "downscalers.funnel",
    "LIFPool": "downscalers.lif_pool",
    "LearnedLIFPool": "downscalers.lif_learned",
    "LogLuminance": "downscalers.log_luminance",
    "Neuron": "neuron",
    "RandomSample": "downscalers.samplers",
    "RateLimit": "downscalers.rate_limit",
    "Stream": "streams",
    "ToFrames": "frames",
    "TonicIntegrator": "baselines",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
