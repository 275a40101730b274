# It starts from a slow neuron with current synapses, which kept most accuracy at small budgets.
_target_: torchevdown.LearnedLIFPool
factor: 4
target_size: null  # [width, height], in place of factor
fovea: null  # [x, y, width, height] to keep at full resolution
mutual: true
weight: null  # 7 / area in nanoamperes, or 0.12 / area in microsiemens
synapse: current  # or conductance
dt: 1000  # microseconds
neuron: {tau_m_ms: 200, tau_syn_exc_ms: 20, tau_syn_inh_ms: 20}  # fields of torchevdown.Neuron
keep: 0.02  # the share of the events that it is trained to
learn: [gains, inhibition, time_constants]
