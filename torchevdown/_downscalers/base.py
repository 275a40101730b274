"""The shell that makes a method a `torch.nn.Module`."""

from collections.abc import Callable
from functools import cache
from typing import Any, Self

import torch

from torchevdown._geometry import Geometry
from torchevdown.methods import Method


class Downscaler(Method, torch.nn.Module):
    """Turns the events of a sensor into those of a smaller one, as a `torch.nn.Module`.

    The setting that `calibrate` turns is a float64 tensor in the `state_dict`. Assigning a setting
    checks it as the constructor does.
    """

    # Version 1 did not store what sets the unit of the tuned value.
    _version = 2
    __call__ = torch.nn.Module.__call__

    @property
    def tuned(self) -> Any:
        # Checked on each use, because loading a state and training both go around assignment.
        name = str(self._tunable_name)
        tensor = self._buffers[name] if name in self._buffers else self._parameters[name]
        value, (given, checked) = tensor.item(), self.__dict__.get("_checked_value", (None, None))  # type: ignore[union-attr]
        if value != given:
            checked = self._checked(name, value)
            self.__dict__["_checked_value"] = value, checked
        return checked

    def __setattr__(self, name: str, value: Any) -> None:
        if (
            name == self._tunable_name
            and isinstance(value, torch.Tensor)
            and "geometry" in vars(self)
        ):
            self._checked(name, value.item())
            self._store(name, value)
        else:
            super().__setattr__(name, value)

    def _set_geometry(self, geometry: Geometry) -> None:
        torch.nn.Module.__init__(self)  # Every method's constructor begins with its geometry.
        super()._set_geometry(geometry)

    def _store(self, name: str, value: Any) -> None:
        if name != self._tunable_name or isinstance(value, torch.Tensor):
            super()._store(name, value)
        elif hasattr(self, name):
            getattr(self, name).data.fill_(value)
        else:
            self._add_tensor(name, value, getattr(self, "learnable", False))

    def _add_tensor(self, name: str, value: Any, learnable: bool) -> None:
        tensor = torch.as_tensor(value, dtype=torch.float64, device="cpu")
        if learnable:
            self.register_parameter(name, torch.nn.Parameter(tensor))
        else:
            self.register_buffer(name, tensor)

    def _thread_limit(self) -> int:
        return self.threads or torch.get_num_threads()

    def _unit_choices(self) -> dict[str, tuple[Any, ...]]:
        return {name: s.choices for name, s in self._declared.items() if s.sets_unit}

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        for name, choices in self._unit_choices().items():
            destination[prefix + name] = torch.tensor(
                choices.index(getattr(self, name)), device="cpu"
            )

    def _load_from_state_dict(
        self,
        state_dict: Any,
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        for name, choices in self._unit_choices().items():
            own = getattr(self, name)
            if (saved := choices[int(state_dict.pop(prefix + name, choices.index(own)))]) != own:
                error_msgs.append(
                    f"the state is of a pool with {name}={saved!r}, but this one has {own!r}, and "
                    f"its {self._tunable_name} means something else; build it with {name}={saved!r}"
                )
                return
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """Follow `.to()` to another device, but keep the precision that the events depend on."""

        def move_only(tensor: torch.Tensor) -> torch.Tensor:
            device = fn(torch.empty(0, device=tensor.device)).device
            can_hold_doubles = device.type not in ("meta", "mps")
            return tensor.to(device) if can_hold_doubles else tensor

        return super()._apply(move_only, recurse)


@cache
def module_class(method: Any) -> type[Downscaler]:
    """The module of a method that was written without torch."""
    if issubclass(method, Downscaler):
        return method

    def reduce(self: Downscaler) -> tuple[Any, ...]:
        return _new_module, (method,), self.__getstate__()  # Pickle cannot find this class by name.

    names = {"__module__": method.__module__, "__reduce__": reduce}
    return type(method.__name__, (method, Downscaler), names)


def _new_module(method: Any) -> Downscaler:
    return object.__new__(module_class(method))
