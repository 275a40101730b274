# @package _global_
# Real driving scenes: all of N-CARS in data.root, with the small CNN.
defaults:
  - override /data: ncars
  - override /model: cnn
name: ncars
reference_factor: 4
factors: [4]
budgets: [0.01, 0.025]
seeds: [0]  # One seed screens every method. Those that come closest get three.
methods:
  - {method: funnel_random, default: false}
  - {method: event_count, default: false}
  - {method: lif_mutual, default: false}
  - {method: lif_separate, default: false}
  - {method: luminance_linear, default: false}
  - {method: luminance_cubic, default: false}
  - {method: every_kth, factors: [4], default: false}
  - {method: density, factors: [4], default: false}
measured_factors: []
weight_sweep:
  multiples: []
samples: 100
camera_scenes: 0
