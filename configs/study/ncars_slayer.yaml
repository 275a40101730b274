# @package _global_
# All of N-CARS in data.root, with SLAYER.
defaults:
  - override /data: ncars
name: ncars_slayer
model:
  pretrain_epochs: 1  # Each has 14,000 samples.
reference_factor: 4
factors: [4]
budgets: [0.025]
methods:
  - {method: lif_mutual, default: false}
  - {method: adaptive, default: false}
measured_factors: []
weight_sweep:
  multiples: []
samples: 100
camera_scenes: 0
