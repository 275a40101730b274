"""The downscalers without torch, and what it takes to write one."""

from torchevdown._kernels.compiler import kernel
from torchevdown._streams import FiringStage, Stage
from torchevdown.methods._adaptive import AdaptivePool, Circuit
from torchevdown.methods._base import Method
from torchevdown.methods._calibration import Calibration, calibrate_by_counting
from torchevdown.methods._chain import Chain
from torchevdown.methods._event_count import EventCount
from torchevdown.methods._funnel import Funnel
from torchevdown.methods._hot_pixels import HotPixelFilter
from torchevdown.methods._lif_pool import LearnedLIFPool, LIFPool
from torchevdown.methods._log_luminance import LogLuminance
from torchevdown.methods._rate_limit import RateLimit
from torchevdown.methods._samplers import CoarseTime, DensitySample, EveryKth, RandomSample
from torchevdown.methods._settings import Tunable, real, setting, whole
from torchevdown.methods._tonic_integrator import TonicIntegrator

__all__ = [
    "AdaptivePool",
    "Calibration",
    "Chain",
    "Circuit",
    "CoarseTime",
    "DensitySample",
    "EventCount",
    "EveryKth",
    "FiringStage",
    "Funnel",
    "HotPixelFilter",
    "LIFPool",
    "LearnedLIFPool",
    "LogLuminance",
    "Method",
    "RandomSample",
    "RateLimit",
    "Stage",
    "TonicIntegrator",
    "Tunable",
    "calibrate_by_counting",
    "kernel",
    "real",
    "setting",
    "whole",
]
