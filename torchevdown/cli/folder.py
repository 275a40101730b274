"""`torchevdown downscale` on a folder tree."""

import argparse
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

from tqdm import tqdm

from torchevdown.cli.flags import Method, open_reader, reader_options
from torchevdown.cli.manifest import Ledger
from torchevdown.cli.messages import USER_ERRORS, note, one_line, size_text
from torchevdown.io import (
    READABLE_SUFFIXES,
    WRITABLE_SUFFIXES,
    Conversion,
    EventFileError,
    downscale_file,
)
from torchevdown.io._excerpts import SAMPLE_EVENTS, first_events

DEFAULT_SUFFIX = ".npy"
_FILES_TO_SAMPLE = 64


class FolderRun:
    """Converts each event file under a folder to the same place under another."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self._outputs = _plan(arguments.input, arguments.output, arguments.format)
        self._method = Method(arguments)
        self._build = lru_cache(maxsize=16)(self._method.build)
        if self._method.goal:
            self._calibrate()
        self._check_settings()
        settings = f"{self._method.identity()} {reader_options(arguments)}"
        self._ledger = Ledger(arguments.output, settings)
        self._extents: set[tuple[int, int, int]] = set()
        self.total = Conversion()
        self.failures: list[str] = []

    def run(self) -> None:
        converted = kept = 0
        layout = "{l_bar}{bar}| {n:.1f}/{total} files [{elapsed}<{remaining}]"
        with tqdm(total=len(self._outputs), bar_format=layout, disable=None, leave=False) as bar:
            for index, (source, output) in enumerate(self._outputs.items()):
                show = partial(_move_bar, bar, index)
                show(0)
                try:
                    if self._ledger.vouches_for(source, output):
                        kept += 1
                    else:
                        self.total += self._convert(source, output, show)
                        converted += 1
                except USER_ERRORS as error:
                    cause = one_line(error).removeprefix(f"{source}: ")
                    self.failures.append(f"{source}: {cause}")
        self._announce_extents()
        print(f"{converted} files converted, {kept} done earlier, {len(self.failures)} failed")

    def _convert(self, source: Path, output: Path, show: Callable[[float], None]) -> Conversion:
        if output.exists() and not self._arguments.force:
            raise EventFileError(
                f"{output} exists, and was not made from this input with these settings",
                overwrite=True,
            )
        reader = open_reader(source, self._arguments)
        if reader.size_source == "extent":
            self._extents.add(reader.sensor_size)
        down = self._build(reader.sensor_size)
        output.parent.mkdir(parents=True, exist_ok=True)
        return downscale_file(
            reader, output, down, progress=show, overwrite=self._arguments.force,
            on_complete=partial(self._ledger.record, source, output),
        )  # fmt: skip

    def _calibrate(self) -> None:
        """Once, on files from all over the tree, so that every output has the same setting."""
        sources = list(self._outputs)
        sources = sources[:: -(-len(sources) // _FILES_TO_SAMPLE)]
        samples, sizes, errors = [], [], []
        for source in sources:
            try:
                reader = open_reader(source, self._arguments)
                sizes.append(reader.sensor_size)
                samples.append(first_events(reader, SAMPLE_EVENTS // len(sources)))
            except EventFileError as error:  # The run itself lists it.
                errors.append(error)
        if not samples:
            raise errors[0]
        self._method.calibrate(samples, [max(sides) for sides in zip(*sizes, strict=True)])

    def _check_settings(self) -> None:
        """A bad setting is one error, and not one for each file. A bad file waits its turn."""
        errors: list[ValueError] = []
        for size in self._sizes_to_try():
            try:
                self._build(size)
                return
            except ValueError as error:
                errors.append(error)
        if errors:
            raise errors[-1]

    def _sizes_to_try(self) -> Iterator[tuple[int, int, int] | None]:
        for source in list(self._outputs)[:_FILES_TO_SAMPLE]:
            with suppress(EventFileError):
                reader = open_reader(source, self._arguments)
                if reader.size_source == "extent":
                    yield None  # Most settings need no size, which spares a pass over the file.
                yield reader.sensor_size

    def _announce_extents(self) -> None:
        sizes = [size_text(size) for size in sorted(self._extents)]
        if sizes:
            taken = (
                sizes[0] if len(sizes) == 1 else f"{len(sizes)} sizes, {sizes[0]} to {sizes[-1]},"
            )
            note(
                f"files state no sensor size: took {taken} from their events; --sensor-size "
                "gives them all one size"
            )


def _move_bar(bar: tqdm, files_done: int, fraction: float) -> None:
    bar.update(files_done + fraction - bar.n)


def _plan(inputs: Path, outputs: Path, format_name: str | None) -> Mapping[Path, Path]:
    """Each input's output. It keeps its format if that can be written and no other is named."""
    suffix = format_name and f".{format_name.lower().removeprefix('.')}"
    if suffix and suffix not in WRITABLE_SUFFIXES:
        raise ValueError(f"--format must be one of {', '.join(sorted(WRITABLE_SUFFIXES))}")
    if outputs.exists() and not outputs.is_dir():
        raise ValueError(f"{outputs} is a file, but the input is a folder")
    if inputs.resolve().is_relative_to(outputs.resolve()):
        raise ValueError(f"the output folder {outputs} holds the input; choose another")
    plan: dict[Path, Path] = {}
    claimed: dict[str, Path] = {}
    for source in _event_files(inputs, outputs):
        own = source.suffix if source.suffix.lower() in WRITABLE_SUFFIXES else DEFAULT_SUFFIX
        output = plan[source] = outputs / source.relative_to(inputs).with_suffix(suffix or own)
        # Without case, as on macOS and Windows.
        if (rival := claimed.setdefault(str(output).casefold(), source)) != source:
            raise ValueError(f"{rival} and {source} would both become {output}; rename one")
    if not plan:
        raise ValueError(f"{inputs} holds no event files ({', '.join(sorted(READABLE_SUFFIXES))})")
    # An input can be a link into the output folder.
    if shared := {path.resolve() for path in plan} & {path.resolve() for path in plan.values()}:
        raise ValueError(f"{min(shared)} is both an input and an output; choose another folder")
    return plan


def _event_files(root: Path, outputs: Path) -> list[Path]:
    """Links are followed, and each folder is visited once. Hidden names are passed over."""

    def fail(error: OSError) -> None:
        raise error

    visited, files = {root.resolve(), outputs.resolve()}, []
    for folder, subfolders, names in os.walk(root, onerror=fail, followlinks=True):
        candidates, subfolders[:] = sorted(subfolders), []
        for name in candidates:
            if not name.startswith(".") and (real := Path(folder, name).resolve()) not in visited:
                visited.add(real)
                subfolders.append(name)
        files += [Path(folder, name) for name in sorted(names) if not name.startswith(".")]
    return [path for path in files if path.suffix.lower() in READABLE_SUFFIXES]
