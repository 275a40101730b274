"""The errors and warnings that a program may want to tell apart."""

__all__ = ["BudgetMissed", "BudgetOutOfRange", "CannotStream"]


class CannotStream(ValueError):
    """`stream()` was called on a method that needs the whole recording."""


class BudgetOutOfRange(ValueError):
    """No value of the method's setting meets the budget that `calibrate` was given."""


class BudgetMissed(UserWarning):
    """`calibrate` took the nearest value, because the event count steps over the budget."""
