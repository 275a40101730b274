"""The methods as `torch.nn.Module`s."""

from torchevdown._downscalers.base import Downscaler
from torchevdown._downscalers.lif_pool import LearnedLIFPool, LIFPool
from torchevdown._downscalers.modules import (
    AdaptivePool,
    Chain,
    CoarseTime,
    DensitySample,
    EventCount,
    EveryKth,
    Funnel,
    HotPixelFilter,
    LogLuminance,
    RandomSample,
    RateLimit,
    TonicIntegrator,
)

__all__ = [
    "AdaptivePool",
    "Chain",
    "CoarseTime",
    "DensitySample",
    "Downscaler",
    "EventCount",
    "EveryKth",
    "Funnel",
    "HotPixelFilter",
    "LIFPool",
    "LearnedLIFPool",
    "LogLuminance",
    "RandomSample",
    "RateLimit",
    "TonicIntegrator",
]
