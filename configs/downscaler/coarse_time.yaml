_target_: torchevdown.CoarseTime
