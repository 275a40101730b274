"""Spatial downscaling of event-camera data, as PyTorch modules over compiled loops."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchevdown._downscalers import AdaptivePool as AdaptivePool
    from torchevdown._downscalers import Chain as Chain
    from torchevdown._downscalers import CoarseTime as CoarseTime
    from torchevdown._downscalers import DensitySample as DensitySample
    from torchevdown._downscalers import Downscaler as Downscaler
    from torchevdown._downscalers import EventCount as EventCount
    from torchevdown._downscalers import EveryKth as EveryKth
    from torchevdown._downscalers import Funnel as Funnel
    from torchevdown._downscalers import HotPixelFilter as HotPixelFilter
    from torchevdown._downscalers import LearnedLIFPool as LearnedLIFPool
    from torchevdown._downscalers import LIFPool as LIFPool
    from torchevdown._downscalers import LogLuminance as LogLuminance
    from torchevdown._downscalers import RandomSample as RandomSample
    from torchevdown._downscalers import RateLimit as RateLimit
    from torchevdown._downscalers import TonicIntegrator as TonicIntegrator
    from torchevdown._events import Events as Events
    from torchevdown._frames import ToFrames as ToFrames
    from torchevdown._neuron import Neuron as Neuron
    from torchevdown._streams import Stream as Stream
    from torchevdown.methods import Calibration as Calibration
    from torchevdown.presets import register_method as register_method

__version__ = "0.2.0"

# Loaded on first use, so that reading a file or asking for help never waits for torch.
_MODULE_OF = {
    "AdaptivePool": "_downscalers",
    "Calibration": "methods",
    "Chain": "_downscalers",
    "CoarseTime": "_downscalers",
    "DensitySample": "_downscalers",
    "Downscaler": "_downscalers",
    "EventCount": "_downscalers",
    "Events": "_events",
    "EveryKth": "_downscalers",
    "Funnel": "_downscalers",
    "HotPixelFilter": "_downscalers",
    "LIFPool": "_downscalers",
    "LearnedLIFPool": "_downscalers",
    "LogLuminance": "_downscalers",
    "Neuron": "_neuron",
    "RandomSample": "_downscalers",
    "RateLimit": "_downscalers",
    "Stream": "_streams",
    "ToFrames": "_frames",
    "TonicIntegrator": "_downscalers",
    "register_method": "presets",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
