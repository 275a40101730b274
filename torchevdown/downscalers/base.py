from torchevdown.downscalers import Downscaler as Downscaler
