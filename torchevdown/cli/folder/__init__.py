"""`torchevdown downscale` on a folder tree.

`plan` lists a task for each file. `workers` hands the tasks to processes, which write `.partial`
files. `run` alone records those in the `manifest` and gives them their names.
"""
