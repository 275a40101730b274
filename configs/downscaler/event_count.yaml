_target_: torchevdown.EventCount
factor: 4
