# Full resolution.
_target_: torchevdown.Funnel
factor: 1
target_size: null
fovea: null
merge: false
