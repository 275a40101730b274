"""Spatial downscaling of event-camera data, as PyTorch modules over compiled loops."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchevdown.downscalers import AdaptivePool as AdaptivePool
    from torchevdown.downscalers import Chain as Chain
    from torchevdown.downscalers import CoarseTime as CoarseTime
    from torchevdown.downscalers import DensitySample as DensitySample
    from torchevdown.downscalers import Downscaler as Downscaler
    from torchevdown.downscalers import EventCount as EventCount
    from torchevdown.downscalers import EveryKth as EveryKth
    from torchevdown.downscalers import Funnel as Funnel
    from torchevdown.downscalers import HotPixelFilter as HotPixelFilter
    from torchevdown.downscalers import LearnedLIFPool as LearnedLIFPool
    from torchevdown.downscalers import LIFPool as LIFPool
    from torchevdown.downscalers import LogLuminance as LogLuminance
    from torchevdown.downscalers import RandomSample as RandomSample
    from torchevdown.downscalers import RateLimit as RateLimit
    from torchevdown.downscalers import TonicIntegrator as TonicIntegrator
    from torchevdown.events import Events as Events
    from torchevdown.frames import ToFrames as ToFrames
    from torchevdown.methods import Calibration as Calibration
    from torchevdown.neuron import Neuron as Neuron
    from torchevdown.presets import register_method as register_method
    from torchevdown.streams import Stream as Stream

__version__ = "0.2.0"

# Loaded on first use, so that reading a file or asking for help never waits for torch.
_MODULE_OF = {
    "AdaptivePool": "downscalers",
    "Calibration": "methods",
    "Chain": "downscalers",
    "CoarseTime": "downscalers",
    "DensitySample": "downscalers",
    "Downscaler": "downscalers",
    "EventCount": "downscalers",
    "Events": "events",
    "EveryKth": "downscalers",
    "Funnel": "downscalers",
    "HotPixelFilter": "downscalers",
    "LIFPool": "downscalers",
    "LearnedLIFPool": "downscalers",
    "LogLuminance": "downscalers",
    "Neuron": "neuron",
    "RandomSample": "downscalers",
    "RateLimit": "downscalers",
    "Stream": "streams",
    "ToFrames": "frames",
    "TonicIntegrator": "downscalers",
    "register_method": "presets",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
