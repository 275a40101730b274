_target_: torchevdown.RandomSample
