# A chain: lone events are thinned at full resolution, and the rest are pooled.
first:
  _target_: torchevdown.DensitySample
  threshold: 5.0
_target_: torchevdown.LIFPool
factor: 4
