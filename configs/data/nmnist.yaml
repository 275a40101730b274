defaults: [base, _self_]
dataset: torchevdown.training.datasets.NMNIST
full_size: [60000, 10000]
