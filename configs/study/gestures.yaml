# @package _global_
# Small budgets on simulated gestures, with SLAYER.
name: gestures
factors: [4]
budgets: [0.01, 0.025]
seeds: [0, 1, 2]
methods:
  - {method: event_count, default: false}
  - {method: lif_mutual, seeds: [0], default: false}
  - {method: funnel_random, seeds: [0], default: false}
  - {method: adaptive, default: false}
measured_factors: []
weight_sweep:
  multiples: []
camera_scenes: 0
