# Arguments of lightning.Trainer. Add others with a plus: +trainer.limit_train_batches=10
accelerator: cpu
devices: 1
num_nodes: 1
strategy: auto
max_epochs: null  # as many as show the network 20,000 samples, from 5 to 40
enable_progress_bar: true  # a line for each epoch, where the output is not a terminal
