_target_: torchevdown.LogLuminance
factor: 4
target_size: null  # [width, height], in place of factor
fovea: null  # [x, y, width, height] to keep at full resolution
interpolation: cubic
mode: offline
threshold: 1.0
keep: null  # a share of the events, such as 0.05, to calibrate to on training data
