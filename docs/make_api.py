"""Rewrite the API page from the docstrings: `python docs/make_api.py`."""

import inspect
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from torchevdown import Downscaler
from torchevdown.methods import Method, Stage

PAGE = Path(__file__).parent / "api.md"
PUBLIC_MODULES = [
    f"torchevdown{name}"
    for name in (
        "", ".methods", ".errors", ".presets", ".io", ".pictures", ".export", ".slayer",
        ".training", ".training.datasets", ".training.simulated", ".study", ".study.measures",
        ".cli",
    )
]  # fmt: skip
INTRODUCTION = """\
# API

These are the public names. Everything else may change in any release. `help(name)` gives each one's
arguments, result and errors, and `torchevdown.__version__` is the version.

In a downscaler's arguments, *geometry* stands for `sensor_size, factor=None, *, target_size=None,
fovea=None, crop=None, fit='stretch'`. `torchevdown.methods` has each one again, without torch.
"""
GEOMETRY = "sensor_size, factor=None, *, target_size=None, fovea=None, crop=None, fit='stretch'"


def public_names(module_name: str) -> Iterator[tuple[str, Any]]:
    module = import_module(module_name)
    return ((name, getattr(module, name)) for name in module.__all__)


def own_methods(owner: Any) -> Iterator[tuple[str, Any]]:
    """The public methods that this package gives a class. A downscaler's common ones stand once."""
    if not inspect.isclass(owner) or issubclass(owner, Stage):
        return
    is_method = issubclass(owner, Method) and owner is not Downscaler
    for name, member in inspect.getmembers(owner, inspect.isroutine):
        is_ours = (getattr(member, "__module__", None) or "").startswith("torchevdown")
        is_common = is_method and hasattr(Downscaler, name)
        if is_ours and member.__doc__ and name[0] != "_" and not is_common:
            yield name, member


def usage(name: str, value: Any) -> str:
    if not callable(value) or (inspect.isclass(value) and issubclass(value, BaseException)):
        return f"`{name}`"
    signature = inspect.signature(value)
    parameters = [
        parameter.replace(annotation=parameter.empty, default=shown(parameter.default))
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    arguments = str(inspect.Signature(parameters))
    return f"`{name}{arguments.replace(GEOMETRY, 'geometry')}`"


class _Elided:
    def __repr__(self) -> str:
        return "..."


def shown(default: Any) -> Any:
    is_plain = isinstance(default, bool | int | float | str | tuple | None)
    return default if is_plain or default is inspect.Parameter.empty else _Elided()


def summary(value: Any) -> str:
    if not (callable(value) or inspect.ismodule(value)):
        return "A constant."
    return " ".join((inspect.getdoc(value) or "").partition("\n\n")[0].split())


def page() -> str:
    lines, top = [INTRODUCTION], import_module("torchevdown").__all__
    for module_name in PUBLIC_MODULES:
        lines += [f"## `{module_name}`", "", "| Name | What it is |", "|---|---|"]
        for name, value in public_names(module_name):
            if module_name.endswith(".methods") and name in top:
                lines.append(f"| `{name}` | As above. |")
                continue
            lines.append(f"| {usage(name, value)} | {summary(value)} |")
            for method_name, method in own_methods(value):
                lines.append(f"| {usage(f'{name}.{method_name}', method)} | {summary(method)} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
