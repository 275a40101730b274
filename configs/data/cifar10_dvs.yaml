defaults: [base, _self_]
dataset: torchevdown.training.datasets.CIFAR10DVS
full_size: [10000, 0]
steps: 1200
network: gesture
batch_size: 4
