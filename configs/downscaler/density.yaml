_target_: torchevdown.DensitySample
factor: 1
target_size: null  # [width, height], in place of factor
fovea: null  # [x, y, width, height] to keep at full resolution
threshold: 100.0
sigma: 1.4  # output pixels
decay: 30000  # microseconds
seed: 0
keep: null  # a share of the events, such as 0.05, to calibrate to on training data
