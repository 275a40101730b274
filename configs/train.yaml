defaults:
  - _self_
  - data: simulated
  - optional declared@downscaler: ${downscaler}  # every setting of the method, at its default
  - downscaler: lif_mutual
  - model: auto
  - trainer: cpu
  - experiment: null

seed: 0

hydra:
  job:
    name: train
    chdir: false
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
