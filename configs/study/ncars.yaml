# @package _global_
# Real driving scenes: all of N-CARS in data.root, with the small CNN.
defaults:
  - override /data: ncars
  - override /model: cnn
name: ncars
reference_factor: 4
factors: [4]
budgets: [0.01, 0.025]
seeds: [0, 1, 2]
methods:
  - {method: adaptive, budgets: [0.025, 0.05, 0.01], default: false}
  # One seed screened every other method. The best at 1% and the best at 2.5% have three.
  - {method: funnel_random, default: false}
  - {method: luminance_cubic, default: false}
  - {method: funnel_random, budgets: [0.05], seeds: [0], default: false}
  - {method: event_count, budgets: [0.01, 0.025, 0.05], seeds: [0], default: false}
  - {method: lif_mutual, budgets: [0.01, 0.025, 0.05], seeds: [0], default: false}
  - {method: lif_separate, seeds: [0], default: false}
  - {method: luminance_linear, seeds: [0], default: false}
  - {method: every_kth, factors: [4], seeds: [0], default: false}
  - {method: density, factors: [4], seeds: [0], default: false}
measured_factors: []
weight_sweep:
  multiples: []
samples: 100
camera_scenes: 0
