# @package _global_
# Small budgets on simulated gestures, with SLAYER.
name: gestures
factors: [4]
budgets: [0.01, 0.025]
methods:
  - {method: event_count, default: false}
  - {method: lif_mutual, default: false}
  - {method: funnel_random, default: false}
  - {method: adaptive, default: false}
measured_factors: []
weight_sweep:
  multiples: []
camera_scenes: 0
