_target_: torchevdown.CoarseTime
factor: 1
target_size: null  # [width, height], in place of factor
fovea: null  # [x, y, width, height] to keep at full resolution
step: 1000  # microseconds
merge: true
keep: null  # a share of the events, such as 0.05, to calibrate to on training data
