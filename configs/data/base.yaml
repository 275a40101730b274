# What every data set shares. A new one extends this; see docs/training.md.
dataset: ???  # a tonic data set class
options: {}  # its further arguments
root: data
download: false
sensor_size: null  # [width, height], where the class states none
full_size: null  # [training, test] samples of the whole set; fewer are reported as a subset
steps: 300  # milliseconds of each sample that the classifier sees
network: nmnist  # the architecture that model=auto takes; null chooses by the sensor's size
augment:  # of training samples, before the downscaler; null turns it off
  shift: 0.06  # at most this share of the sensor, each way
  rotate: 10  # at most this many degrees
  scale: 0.1  # at most this share larger or smaller
  every: 2  # epochs until a sample is moved anew
validation_share: 0.1  # of the training split
test_share: 0.2  # only for a set with no test split of its own
folds: null  # cross-validate over both splits, and test on the fold below
fold: 0
batch_size: 32
num_workers: 0
memory_gb: 4  # for the samples that stay in memory, over all of a run's processes on a machine
