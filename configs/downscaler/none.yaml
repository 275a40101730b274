# Full resolution.
_target_: torchevdown.Funnel
factor: 1
merge: false
