# @package _global_
# Some hundreds of N-MNIST digits, cross-validated and trained from scratch.
defaults:
  - override /data: nmnist
name: nmnist_subset
data:
  folds: 4
  validation_share: 0  # Nothing is chosen by it, and the digits are few.
measured_factors: [2, 3, 4, 6, 8]
samples: 100
