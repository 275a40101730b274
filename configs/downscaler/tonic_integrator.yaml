# tonic's EventDownsampling, as a baseline.
_target_: torchevdown.TonicIntegrator
factor: 4
