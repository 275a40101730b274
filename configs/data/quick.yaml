# A few simulated gestures, for experiment=quick.
defaults: [simulated, _self_]
options:
  training_samples: 64
  test_samples: 23
steps: 150
batch_size: 16
