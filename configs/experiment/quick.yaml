# @package _global_
# A few seconds on simulated data, to see that a set-up works. data= and model= replace their parts.
defaults:
  - override /data: quick
  - override /model: quick
trainer:
  max_epochs: 2
