from torchevdown.downscalers import LIFPool as LIFPool
