defaults: [base, _self_]
dataset: torchevdown.training.datasets.NCARS
full_size: [15422, 8607]
steps: 100
augment: {shift: 0, rotate: 0, scale: 0}  # It did not help on validation samples.
batch_size: 64
