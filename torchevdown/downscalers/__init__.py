"""One module a method: its parameters and its meaning. The loops are in `kernels`."""
