"""LIF pooling, at a cost that follows the events.

Only awake cells are stepped. A cell sleeps while it is quiet and cannot fire without new input, and
jumps over the gap at its next event. Whether it sleeps depends only on its own events, so neither
chunks nor threads change the output.
"""
