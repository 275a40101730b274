_target_: torchevdown.LIFPool
factor: 4
