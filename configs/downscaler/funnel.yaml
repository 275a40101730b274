_target_: torchevdown.Funnel
factor: 4
target_size: null  # [width, height], in place of factor
fovea: null  # [x, y, width, height] to keep at full resolution
merge: true
