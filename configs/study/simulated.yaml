# @package _global_
# The default: simulated gestures, for which nothing is downloaded.
name: simulated
factors: [4, 8]
budgets: [0.02]
