# @package _global_
# Small budgets on some hundreds of N-MNIST digits in data.root, with SLAYER, in four folds.
defaults:
  - override /data: nmnist
name: digits
data:
  folds: 4
  validation_share: 0  # Nothing is chosen by it, and the digits are few.
factors: [4]
budgets: [0.01]
seeds: [0]  # One seed screens every method. Those that come closest get three.
methods:
  - lif_mutual
  - {method: lif_separate, default: false}
  - {method: event_count, default: false}
  - {method: luminance_linear, default: false}
  - {method: funnel_random, default: false}
measured_factors: []
weight_sweep:
  multiples: []
samples: 100
camera_scenes: 0
