_target_: torchevdown.Funnel
factor: 4
target_size: null  # [width, height], in place of factor
merge: true
