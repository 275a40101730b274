_target_: torchevdown.EveryKth
