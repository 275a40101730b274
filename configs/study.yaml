defaults:
  - _self_
  - data: simulated
  - model: auto
  - trainer: cpu
  - experiment: null
  - study: simulated
  - override hydra/job_logging: none

name: ???  # each file in configs/study gives one
folder: outputs/study-${name}  # give the same one again to resume
recordings: null  # a folder of unlabelled event files, in place of data
reader: {}  # options of torchevdown.io.Reader for them, such as +reader.time_unit=s
events_per_file: 1000000  # how much of each of them is read

# A name from configs/downscaler, or {method, label, set, factors, budgets, default, accuracy, seeds}.
methods:
  - adaptive
  - funnel
  - event_count
  - luminance_linear
  - luminance_cubic
  - lif_separate
  - lif_mutual
  - {method: funnel_random, default: false}
  - {method: tonic_integrator, factors: [4], default: false}
  - {method: luminance_constant, accuracy: false}
  - {method: luminance_linear_live, accuracy: false}
  - {method: luminance_cubic_live, accuracy: false}
factors: [2, 4, 8]
budgets: [0.02, 0.05]  # shares of the events, which each method is calibrated to
seeds: [0]
reference_factor: 1  # the settings are compared with all events, funnelled by this factor
measured_factors: [2, 4, 8, 16]  # also measured at the methods' defaults, without training
weight_sweep:
  factor: 4
  multiples: [0.25, 0.5, 1, 2, 4, 8]  # of the default weight
samples: 32  # the most that are measured and timed
camera_scenes: 8  # simulated, and filmed at both resolutions
tolerance: 0.02  # the loss of accuracy that the recommendation accepts

stage: all  # "timing" times again and reports; "report" only reports
worker: null  # any distinct values, to share the work: -m hydra/launcher=joblib worker=0,1
threads: null  # 1 in a worker, else torch's default

hydra:
  job:
    name: study
    chdir: false
  output_subdir: null
  run:
    dir: ${folder}/logs
  sweep:
    dir: ${folder}/logs
