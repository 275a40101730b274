# tonic's EventDownsampling, as a baseline.
_target_: torchevdown.TonicIntegrator
factor: 4
target_size: null  # [width, height], in place of factor
fovea: null  # [x, y, width, height] to keep at full resolution
threshold: 8  # events
dt: 1000  # microseconds
keep: null  # a share of the events, such as 0.05, to calibrate to on training data
