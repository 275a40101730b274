# Your own recordings: root/<class>/*, or root/train/<class>/* and root/test/<class>/*.
defaults: [base, _self_]
dataset: torchevdown.training.datasets.ClassFolder
options:
  reader: {}  # options of torchevdown.io.Reader, such as +data.options.reader.time_unit=s
steps: null  # enough for 95% of the recordings
network: null
batch_size: 16
