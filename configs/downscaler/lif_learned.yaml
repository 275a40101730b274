_target_: torchevdown.LearnedLIFPool
factor: 4
target_size: null  # [width, height], in place of factor
mutual: true
weight: null  # 0.12 / area in microsiemens, or 7 / area in nanoamperes
synapse: conductance  # or current
dt: 1000  # microseconds
neuron: null  # fields of torchevdown.Neuron, such as {tau_m_ms: 10}
keep: 0.02  # the share of the events that it is trained to
learn: [gains, inhibition, time_constants]
