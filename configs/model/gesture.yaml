# Two convolutions and two dense layers, at the published size.
defaults: [auto, _self_]
kind: gesture
hidden: 512
dropout: 0.1
