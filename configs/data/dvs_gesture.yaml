defaults: [base, _self_]
dataset: torchevdown.training.datasets.DVSGesture
full_size: [1077, 264]
steps: 1450
network: gesture
batch_size: 4
