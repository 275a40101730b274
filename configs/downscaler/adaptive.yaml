_target_: torchevdown.AdaptivePool
factor: 4
