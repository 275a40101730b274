# A chain: lone events are thinned at full resolution, and the rest are pooled.
first:
  _target_: torchevdown.DensitySample
  threshold: 5.0
_target_: torchevdown.LIFPool
factor: 4
target_size: null  # [width, height], in place of factor
fovea: null  # [x, y, width, height] to keep at full resolution
weight: null  # 0.12 / area in microsiemens
dt: 100  # microseconds
keep: null  # a share of the events, such as 0.05, to calibrate to on training data
