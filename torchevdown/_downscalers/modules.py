"""Each method as a module. Its signature, checks and docs come from `torchevdown.methods`."""

from torchevdown import methods
from torchevdown._downscalers.base import Downscaler
from torchevdown._geometry import Geometry


class AdaptivePool(methods.AdaptivePool, Downscaler): ...


class Funnel(methods.Funnel, Downscaler): ...


class EventCount(methods.EventCount, Downscaler): ...


class LogLuminance(methods.LogLuminance, EventCount): ...


class CoarseTime(methods.CoarseTime, Downscaler): ...


class EveryKth(methods.EveryKth, Downscaler): ...


class RandomSample(methods.RandomSample, Downscaler): ...


class DensitySample(methods.DensitySample, Downscaler): ...


class HotPixelFilter(methods.HotPixelFilter, Downscaler): ...


class TonicIntegrator(methods.TonicIntegrator, Downscaler): ...


class Chain(methods.Chain, Downscaler):
    def _set_geometry(self, geometry: Geometry) -> None:
        super()._set_geometry(geometry)
        for index, stage in enumerate(self.stages):
            if isinstance(stage, Downscaler):
                self.add_module(str(index), stage)
            elif stage._tunable():
                raise TypeError(
                    f"{stage!r} is not a module, so the state_dict would lose its value; take it "
                    "from torchevdown, not from torchevdown.methods"
                )


class RateLimit(methods.RateLimit, Chain): ...
