"""The settings that a study's config asks for."""

from dataclasses import dataclass, replace
from typing import Any

from torchevdown._arguments import number, one_of, whole_number
from torchevdown._downscalers import LIFPool
from torchevdown._grid import Size
from torchevdown.presets import build_downscaler, method_settings
from torchevdown.training._data_module import is_learned

_ENTRY_KEYS = "method", "label", "set", "factors", "budgets", "default", "accuracy", "seeds"


@dataclass(frozen=True)
class Setting:
    """One method at one factor and budget. `config` is what `build_downscaler` takes."""

    label: str
    config: dict[str, Any]
    seeds: tuple[int, ...]  # None of them, for a setting that is only measured.
    in_weight_sweep: bool = False

    @property
    def is_trained(self) -> bool:
        return bool(self.seeds)

    @property
    def title(self) -> str:
        parts = {"factor": self.factor, "keep": self.budget}
        if self.in_weight_sweep:
            parts["weight"] = self.config["weight"]
        return ", ".join([self.label, *(f"{name} {v}" for name, v in parts.items() if v)])

    @property
    def factor(self) -> int | None:
        return None if self.config.get("target_size") else self.config["factor"]

    @property
    def budget(self) -> float | None:
        return self.config.get("keep")


def plan(study: dict[str, Any], sensor_size: Size, has_labels: bool) -> list[Setting]:
    """The reference comes first. A mistake in any entry is reported before any work."""
    factor = whole_number("reference_factor", study["reference_factor"], 1, max(sensor_size))
    label, name = ("full resolution", "none") if factor == 1 else ("all events", "funnel")
    bases = {label: method_settings(name) | {"factor": factor}}
    settings = [Setting(label, bases[label], _seeds(study["seeds"]) if has_labels else ())]
    for entry in as_list("methods", study["methods"]):
        entry = entry if isinstance(entry, dict) else {"method": entry}
        for key in entry:
            one_of("each key of a method's entry", key, _ENTRY_KEYS)
        name = entry.get("method", "")
        label, base = str(entry.get("label", name)), method_settings(name) | entry.get("set", {})
        if bases.setdefault(label, base) != base:
            raise ValueError(f"two different methods are called {label!r}; give each its own label")
        seeds = _seeds(entry.get("seeds", study["seeds"]))
        whole = Setting(label, base, seeds if has_labels and entry.get("accuracy", True) else ())
        for setting in _variants(whole, entry, study, sensor_size):
            build_downscaler(setting.config, sensor_size)
            _add(settings, setting)
    return settings


def _add(settings: list[Setting], new: Setting) -> None:
    """A setting that is asked for twice gets one row, with the seeds of both."""
    for index, old in enumerate(settings):
        if replace(old, seeds=new.seeds) == new:
            settings[index] = replace(old, seeds=tuple(sorted({*old.seeds, *new.seeds})))
            return
    settings.append(new)


def _seeds(value: Any) -> tuple[int, ...]:
    seeds = {whole_number("each seed", seed, 0, 2**32 - 1) for seed in as_list("seeds", value)}
    if not seeds:
        raise ValueError("seeds must hold at least one seed")
    return tuple(sorted(seeds))


def _variants(
    whole: Setting, entry: dict[str, Any], study: dict[str, Any], sensor_size: Size
) -> list[Setting]:
    base, sweep = whole.config, study["weight_sweep"]

    def variant(is_trained: bool, in_weight_sweep: bool = False, **changes: Any) -> Setting:
        return Setting(whole.label, base | changes, whole.seeds * is_trained, in_weight_sweep)

    # A sampler, or an entry that sets its own size, has no factor to vary.
    is_sized = base["factor"] == 1 or bool({"factor", "target_size"} & set(entry.get("set", ())))
    factors = entry.get("factors", [base["factor"]] if is_sized else study["factors"])
    budgets = as_list("budgets", entry.get("budgets", study["budgets"]))
    if not all(0 < number("each budget", budget) <= 1 for budget in budgets):
        raise ValueError("each budget must be above 0 and at most 1, such as 0.05 for 5%")
    is_only_measured = not entry.get("accuracy", True) and "budgets" not in entry
    targets = [{"keep": b} for b in budgets if "keep" in base and not is_only_measured]
    has_default = entry.get("default", True)
    if has_default:
        targets.insert(0, {})
    variants = [
        variant(whole.is_trained, factor=factor, **target)
        for factor in as_list("factors", factors)
        for target in targets
    ]
    if is_sized or not has_default or base.get("keep") is not None:
        return variants
    variants += [
        variant(False, factor=factor)
        for factor in as_list("measured_factors", study["measured_factors"])
    ]
    if "set" not in entry and sweep["multiples"]:
        pool = build_downscaler(base | {"factor": sweep["factor"]}, sensor_size)
        if isinstance(pool, LIFPool) and not is_learned(pool):
            for multiple in as_list("weight_sweep.multiples", sweep["multiples"]):
                weight = pool.weight.item() * number("each multiple", multiple, 1e-6)
                variants.append(variant(False, True, factor=sweep["factor"], weight=weight))
    return variants


def as_list(name: str, value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(f"{name} must be a list, such as [{value}]")
    return value
