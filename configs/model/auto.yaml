kind: ${data.network}
hidden: 256
dropout: 0.0
pretrained: null  # a checkpoint of ours, or a slayerPytorch weight folder
pretrain_epochs: 8  # at full resolution, when nothing is given above
pretrain_dir: null  # where that network is kept; by default the run's or the sweep's folder
pretrain_rate: 0.1  # learning rates are shares of each layer's spread of weights
learning_rate: 0.1
downscaler_rate: 0.015  # for a learned downscaler's logarithmic parameters
