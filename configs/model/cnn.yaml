# An ordinary network on frames of log(1 + count), trained on the downscaled events alone.
_target_: torchevdown.training.CNN  # or any Net(input_shape=(channels, height, width), classes=n)
options: {}  # its further arguments
frames: null  # windows that a sample is cut into; by default one for each 50 ms, from 2 to 16
pretrained: null  # a checkpoint of the same network
learning_rate: 0.003
weight_decay: 0.01
downscaler_rate: 0.015  # for a learned downscaler's logarithmic parameters
