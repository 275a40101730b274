_target_: torchevdown.LogLuminance
factor: 4
