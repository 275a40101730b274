# @package _global_
# Eight epochs with no augmentation: about a quarter of the work, and some points less accurate.
data:
  augment: null
model:
  learning_rate: 0.05
trainer:
  max_epochs: 8
