"""The methods as `torch.nn.Module`s."""

from torchevdown.downscalers._base import Downscaler
from torchevdown.downscalers._lif_pool import LearnedLIFPool, LIFPool
from torchevdown.downscalers._modules import (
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
