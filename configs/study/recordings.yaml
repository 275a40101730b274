# @package _global_
# Your own event files, without accuracy.
name: recordings
recordings: recordings  # the folder that holds them
budgets: [0.01, 0.05, 0.2]
