# It starts from a slow neuron with current synapses, which kept most accuracy at small budgets.
_target_: torchevdown.LearnedLIFPool
factor: 4
synapse: current
neuron: {tau_m_ms: 200, tau_syn_exc_ms: 20, tau_syn_inh_ms: 20}  # fields of torchevdown.Neuron
keep: 0.02  # the share of the events that it is trained to
