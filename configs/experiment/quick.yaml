# @package _global_
# A few seconds on simulated data, to see that a set-up works.
data:
  steps: 150
  options:
    training_samples: 64
    test_samples: 23
  batch_size: 16
model:
  hidden: 32
  pretrain_epochs: 2
trainer:
  max_epochs: 2
