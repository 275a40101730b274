defaults:
  - _self_
  - data: simulated
  - optional declared@downscaler: ${downscaler}  # every setting of the method, at its default
  - downscaler: lif_mutual
  - model: auto
  - trainer: cpu
  - experiment: null
  - override hydra/job_logging: none

seed: 0

hydra:
  job:
    name: train
    chdir: false
  output_subdir: null  # config.yaml has every setting
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
