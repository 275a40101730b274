# Add trainer.accelerator=gpu for GPUs, and trainer.num_nodes for several machines.
defaults: [cpu, _self_]
strategy: ddp
devices: 2
