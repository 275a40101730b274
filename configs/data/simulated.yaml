defaults: [base, _self_]
dataset: torchevdown.training.simulated.SimulatedGestures
options:
  training_samples: 1000
  test_samples: 300
