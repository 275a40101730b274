# @package _global_
# The fewest events within 2 points of full resolution: learned against fixed, on a few N-MNIST digits.
defaults:
  - override /data: nmnist
name: frontier
data:
  folds: 4
  validation_share: 0
methods:
  - {method: event_count, default: false}
  - {method: luminance_linear, default: false}
  - {method: lif_separate, set: {dt: 1000}, default: false}
  - {method: lif_mutual, set: {dt: 1000}, default: false}
  - method: lif_mutual
    label: lif_slow  # Where lif_learned starts.
    set: {dt: 1000, synapse: current, neuron: {tau_m_ms: 200, tau_syn_exc_ms: 20, tau_syn_inh_ms: 20}}
    default: false
  - {method: lif_learned, factors: [3], default: false}
factors: [3, 4]
budgets: [0.01, 0.025, 0.05, 0.1]
seeds: [0, 1, 2]
measured_factors: []
samples: 100
