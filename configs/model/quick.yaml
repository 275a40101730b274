# A tiny SLAYER network, for experiment=quick.
defaults: [auto, _self_]
hidden: 32
pretrain_epochs: 2
