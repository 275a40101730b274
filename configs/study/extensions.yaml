# @package _global_
# The methods that go past the paper, beside two of its own, on simulated gestures.
name: extensions
methods:
  - event_count
  - lif_mutual
  - {method: lif_learned, default: false}
  - lif_denoised
  - {method: event_count, label: count_fovea, set: {fovea: [24, 24, 16, 16]}}
  - {method: event_count, label: count_limited, set: {threshold: 0.25, max_rate: 1000}, budgets: []}
  - {method: coarse_time, budgets: []}
  - {method: every_kth, default: false}
  - {method: random, default: false}
  - {method: density, default: false}
factors: [4]
budgets: [0.02]
measured_factors: []
weight_sweep:
  multiples: []
