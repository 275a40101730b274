# @package _global_
# The paper's experiment on DVS128 Gesture, with the published network's size.
defaults:
  - override /data: dvs_gesture
  - override /model: gesture
model:
  pretrain_epochs: 40
  pretrain_rate: 0.02
  learning_rate: 0.01
trainer:
  max_epochs: 15
