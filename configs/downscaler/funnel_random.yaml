# Each event goes to its cell, and is then kept or dropped at random.
_target_: torchevdown.RandomSample
factor: 4
