_target_: torchevdown.LogLuminance
factor: 4
interpolation: cubic
mode: extrapolate
