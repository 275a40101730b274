# Arguments of lightning.Trainer. Add others with a plus: +trainer.limit_train_batches=10
accelerator: cpu
devices: 1
num_nodes: 1
strategy: auto
max_epochs: 8
enable_progress_bar: true
