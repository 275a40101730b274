"""`torchevdown downscale` on a folder tree.

`plan` lists a task for each file, and `resuming` says which are done. In each of the `workers`,
a `maker` writes the rest as `.partial` files. `run` alone records those in the `manifest`, gives
them their names, and fills the `report`.
"""
