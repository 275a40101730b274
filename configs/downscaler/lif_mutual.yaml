_target_: torchevdown.LIFPool
factor: 4
target_size: null  # [width, height], in place of factor
fovea: null  # [x, y, width, height] to keep at full resolution
mutual: true
weight: null  # 0.12 / area in microsiemens, or 7 / area in nanoamperes
synapse: conductance  # or current
dt: 100  # microseconds
neuron: null  # fields of torchevdown.Neuron, such as {tau_m_ms: 10}
backend: compiled  # or norse
keep: null  # a share of the events, such as 0.05, to calibrate to on training data
