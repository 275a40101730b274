# @package _global_
# The paper's experiment on N-MNIST, with the published network's size.
defaults:
  - override /data: nmnist
  - override /model: nmnist
model:
  pretrain_epochs: 20
  pretrain_rate: 0.02
  learning_rate: 0.01
trainer:
  max_epochs: 8
