# Each event goes to its cell, and is then kept or dropped at random.
_target_: torchevdown.RandomSample
factor: 4
target_size: null  # [width, height], in place of factor
fovea: null  # [x, y, width, height] to keep at full resolution
probability: 0.1
seed: 0
keep: null  # a share of the events, such as 0.05, to calibrate to on training data
