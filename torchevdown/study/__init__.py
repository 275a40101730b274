"""Comparing the methods on your data: events kept, accuracy, run time, and a report."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from torchevdown.study import measures

if TYPE_CHECKING:
    from torchevdown.study._compare import compare_methods
    from torchevdown.study._rows import Results, Row, load_results

__all__ = ["Results", "Row", "compare_methods", "load_results", "measures"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the measures alone never wait for Lightning.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "_compare" if name == "compare_methods" else "_rows"
    return getattr(import_module(f"{__name__}.{module}"), name)
