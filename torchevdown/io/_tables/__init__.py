"""What a table means: which column is which, what its file states, and its unit of time."""
