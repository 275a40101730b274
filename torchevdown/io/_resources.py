"""How much more memory, and how many cores, this process may take."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

_CGROUPS = Path("/sys/fs/cgroup")


def available_memory() -> float:
    """In bytes: the least that the machine, a container and `ulimit -v` allow, where they say."""
    room = math.inf
    for measure in (_installed, _free, _address_space, _control_groups):
        # Each of these is missing on some system, or says "max" where there is no limit.
        with suppress(OSError, ValueError, AttributeError, LookupError):
            room = min([room, *measure()])
    return room


def available_cores() -> int:
    """The least that the machine, a scheduler such as SLURM, and a container's quota allow."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    for group in _own_groups():
        with suppress(OSError, ValueError):
            quota, period = map(int, (group / "cpu.max").read_text().split())
            cores = min(cores, math.ceil(quota / period))
    return cores


def limit_metadata_cache(file: Any) -> None:
    """For an `h5py.File`, which would otherwise keep the whole index of its chunks in memory."""
    config = file.id.get_mdc_config()
    config.set_initial_size = True
    config.initial_size = config.min_size = config.max_size = 1 << 17
    file.id.set_mdc_config(config)


def _number_after(label: str, path: str | Path) -> int:
    return int(re.findall(rf"^{label}\s+(\w+)", Path(path).read_text(), re.MULTILINE)[0])


def _installed() -> Iterator[int]:
    yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _free() -> Iterator[int]:
    yield 1024 * _number_after("MemAvailable:", "/proc/meminfo")


def _address_space() -> Iterator[int]:
    limit = _number_after("Max address space", "/proc/self/limits")
    yield limit - 1024 * _number_after("VmSize:", "/proc/self/status")


def _control_groups() -> Iterator[int]:
    for group in _own_groups():
        with suppress(OSError, ValueError):
            limit = int((group / "memory.max").read_text())
            yield limit - _number_after("anon", group / "memory.stat")


def _own_groups() -> list[Path]:
    with suppress(OSError, IndexError):
        own = Path(re.findall(r"^0::/(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE)[0])
        return [_CGROUPS / group for group in (own, *own.parents)]
    return []
