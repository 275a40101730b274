# @package _global_
# A tiny study on simulated data, to see that a set-up works.
defaults:
  - override /experiment: quick
name: quick
methods: [funnel, lif_mutual]
factors: [4]
budgets: [0.05]
measured_factors: [2, 4]
weight_sweep:
  multiples: [1, 4]
samples: 4
camera_scenes: 2
