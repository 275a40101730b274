# Two dense layers, at the published size.
defaults: [auto, _self_]
kind: nmnist
hidden: 512
