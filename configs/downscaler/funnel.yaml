_target_: torchevdown.Funnel
factor: 4
