# @package _global_
# The paper's study on all of DVS128 Gesture. We have not run it in full.
defaults:
  - override /experiment: dvs_gesture
name: dvs_gesture
factors: [2, 4, 8, 16]
seeds: [0, 1, 2]
