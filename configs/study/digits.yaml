# @package _global_
# Small budgets on some hundreds of N-MNIST digits in data.root, with SLAYER, in four folds.
defaults:
  - override /data: nmnist
name: digits
data:
  folds: 4
  validation_share: 0  # Nothing is chosen by it, and the digits are few.
factors: [4]
budgets: [0.01, 0.025]
seeds: [0, 1, 2]
methods:
  # One seed screened the fixed methods. The best at 1% has three.
  - {method: lif_mutual, budgets: [0.01], default: false}
  - {method: lif_mutual, seeds: [0]}
  - {method: lif_separate, budgets: [0.01], seeds: [0], default: false}
  - {method: event_count, seeds: [0], default: false}
  - {method: luminance_linear, budgets: [0.01], seeds: [0], default: false}
  - {method: funnel_random, seeds: [0], default: false}
  - {method: adaptive, default: false}
measured_factors: []
weight_sweep:
  multiples: []
samples: 100
camera_scenes: 0
