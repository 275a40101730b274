"""Compiled loops: arrays in, arrays out. Nothing here imports torch or the layers above."""
