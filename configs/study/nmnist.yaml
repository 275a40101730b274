# @package _global_
# The paper's study on all of N-MNIST. We have not run it in full.
defaults:
  - override /experiment: nmnist
name: nmnist
factors: [2, 3, 4, 6, 8]
seeds: [0, 1, 2]
measured_factors: []
samples: 200
