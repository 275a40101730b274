_target_: torchevdown.DensitySample
