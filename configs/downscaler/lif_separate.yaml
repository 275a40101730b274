_target_: torchevdown.LIFPool
factor: 4
mutual: false
