"""The code that torchevdown both imports and exports, joined into one file, as `run.py`.

So these modules may import NumPy, PyNN and one another, and nothing else of torchevdown's. They
share one namespace in `run.py`: import names from one another, never modules.
"""
