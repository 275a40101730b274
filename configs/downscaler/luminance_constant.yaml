_target_: torchevdown.LogLuminance
factor: 4
mode: constant
