"""What every method shares: its geometry, its checks, and the call built on its stage."""

import difflib
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

from torchevdown._arguments import whole_number
from torchevdown._checks import checked_and_sorted, extent
from torchevdown._coordinates import Step
from torchevdown._events import AnyEvents, EventFormat
from torchevdown._geometry import Geometry
from torchevdown._grid import Grid, Size
from torchevdown._kernels.threads import EVENTS_PER_THREAD, threads_for, usable_cores
from torchevdown._streams import ChainStage, CropStage, Rejected, Stage, Stream
from torchevdown._streams.stream import warm_up
from torchevdown.methods._calibration import Calibration, calibrate_on_samples
from torchevdown.methods._mapping import Mapped
from torchevdown.methods._settings import Declared, Tunable, setting

GEOMETRY = ("sensor_size", "factor", "target_size", "fovea", "crop", "fit")
# A key and a time in a buffer that doubles and is copied as it grows, and then the event itself.
_BYTES_PER_OUTPUT = 61
# For fewer events, launching the GPU's kernels takes longer than a trip through the CPU.
_FEWEST_ON_DEVICE = 150_000


class _Results:
    """Attributes that are not settings."""

    geometry: Geometry
    # What the latest `calibrate` set and reached.
    calibration: Calibration | None = None
    # The most threads that a call may use. None is all cores, or for a module torch's number.
    threads: int | None = None
    # The format of the latest call, and the one whose loops have all been loaded.
    _called_with: EventFormat | None = None
    _warm_for: EventFormat | None = None


class Method(_Results, Mapped, Declared):
    """Turns the events of a sensor into those of a smaller one, without torch.

    A subclass declares its settings with `setting`, and supplies `open`. Assigning a setting
    checks it as the constructor does.
    """

    sensor_size: Sequence[int] | None = setting(
        kw_only=False,
        is_fixed=True,
        doc="`(width, height)` or tonic's `(width, height, 2)`. `None` takes each sample's own "
        "extent.",
    )
    factor: int | Sequence[int] | None = setting(
        default=None,
        kw_only=False,
        is_fixed=True,
        doc="Pixel `x` goes to cell `x // factor`. An integer, or an `(x, y)` pair.",
    )
    target_size: Sequence[int] | None = setting(
        default=None,
        is_fixed=True,
        doc="In place of `factor`: pixel `x` goes to cell `x * target width // width`.",
    )
    fovea: Sequence[int] | None = setting(
        default=None,
        is_fixed=True,
        doc="`(x, y, width, height)` on the sensor. The columns and rows that cross it keep their "
        "full resolution. The output grows by them, unless `target_size` fixes it.",
    )
    crop: Sequence[int] | None = setting(
        default=None,
        is_fixed=True,
        doc="`(x, y, width, height)` on the sensor. Events outside it are dropped, and the cells "
        "start at its corner.",
    )
    fit: Literal["stretch", "crop"] = setting(
        default="stretch",
        is_fixed=True,
        doc='With `"crop"`, take the largest centred region that has the shape of `target_size`.',
    )

    _default_factor: ClassVar[int | None] = None
    _closing_doc = """\
Shape:
    - Input: a structured array with fields `x`, `y`, `t` (microseconds) and `p`, or `Events`.
    - Output: events of the same kind and types, within `output_size`, sorted by time.

Raises:
    ValueError: A setting is out of range, or the geometry does not fit the sensor."""

    def __post_init__(self) -> None:
        given = {name: self.__dict__.pop(name) for name in self._declared}
        if given["factor"] is None and given["target_size"] is None:
            given["factor"] = self._default_factor
        self._set_geometry(Geometry.of(*map(given.pop, GEOMETRY)))
        # The tunable goes last, since its default and its range can depend on the others.
        for name in sorted(given, key=lambda name: name == self._tunable_name):
            self._store(name, self._checked(name, given[name]))

    def open(self, grid: Grid) -> Stage:
        """Start on one recording. A subclass supplies this, and calls and streams use it.

        Args:
            grid: The map from pixels to cells. Any crop has been dealt with.

        Returns:
            A new stage, which later changes to the settings do not reach.
        """
        raise NotImplementedError

    @property
    def output_size(self) -> tuple[int, int, int] | None:
        """`(width, height, 2)` of the output, or `None` if it depends on the sample."""
        if self.geometry.sensor_size is None:
            return self.geometry.target_size and (*self.geometry.target_size, 2)
        return self.grid.width, self.grid.height, 2

    @property
    def grid(self) -> Grid:
        """The map from pixels to cells."""
        return self.geometry.grid

    @property
    def tuned(self) -> Any:
        """The setting that `calibrate` turns, as a plain number."""
        return getattr(self, str(self._tunable_name))

    def forward(self, events: AnyEvents) -> AnyEvents:
        """Downscale one whole recording. The result depends on no earlier call.

        Args:
            events: A structured array or `Events`, in any order. It is never changed.

        Returns:
            The output events, in the same container and types.

        Raises:
            TypeError, ValueError: These are not events, or one is bad or outside the sensor.
            OverflowError: An output time does not fit the type of `t`.
        """
        form = self.__dict__["_called_with"] = EventFormat.of(events)
        is_worth_a_gpu = form.is_on_gpu and len(events) >= _FEWEST_ON_DEVICE
        if is_worth_a_gpu and (output := self._on_device(events)) is not None:
            return output
        columns = form.columns(events)
        if (count := len(columns.t)) == 0:
            return form.empty()
        grid = self.grid if self.geometry.sensor_size else self._grid_for(extent(columns))
        threads = threads_for(count, self._thread_limit()) if count > EVENTS_PER_THREAD else 1
        try:
            return self._stage(grid).take(form, columns, threads, True)
        except Rejected:
            pass  # Outside the handler, so that an error about the events stands alone.
        columns = checked_and_sorted(columns, grid.sensor_size)
        return self._stage(grid).take(form, columns, threads, True)

    def __call__(self, events: AnyEvents) -> AnyEvents:
        return self.forward(events)

    def stream(self, *, max_disorder: int = 0) -> Stream:
        """Start a stream with a copy of the present settings, for live data or very large files.

        Args:
            max_disorder: Hold events back for this many microseconds, and sort them.

        Returns:
            The stream. After a call on events of the same type, its loops are already loaded.

        Raises:
            CannotStream: The method needs the whole recording.
            ValueError: There is no `sensor_size`.
        """
        self._check_can_stream()
        stream = Stream(self._stage(self.grid), self._warm_up, max_disorder)
        if self._called_with is not None:
            self._warm_up(self._called_with)
        return stream

    def calibrate(
        self, samples: Any, keep: float | None = None, *, rate: float | None = None
    ) -> Self:
        """Set the method's strength, threshold or weight to meet a budget.

        It lands within 2% on the samples, or else warns with `BudgetMissed` and takes the nearest
        value it found. `calibration` then holds what it reached. A call that fails changes nothing.

        Args:
            samples: A recording, or an iterable of recordings or of `(events, label)` pairs.
            keep: The wanted output events over input events, such as 0.05.
            rate: In place of `keep`: the wanted mean of output events per second.

        Returns:
            This downscaler.

        Raises:
            BudgetOutOfRange: No value meets the budget.
            TypeError: The method has nothing to calibrate, or these are not samples.
            ValueError: The budget is not a positive number, or the samples are empty.
        """
        calibrate_on_samples(self, samples, keep, rate)
        return self

    def settings(self) -> dict[str, Any]:
        """List the method's own settings.

        Returns:
            Its constructor's arguments other than the geometry, at their present values.
        """
        names = (name for name in self._declared if name not in GEOMETRY)
        return {n: self.tuned if n == self._tunable_name else getattr(self, n) for n in names}

    def bytes_needed(self, event_count: int) -> int:
        """Estimate the memory of a call.

        Args:
            event_count: The length of its input.

        Returns:
            The bytes for its work and its output, beside those of the input.
        """
        return int(event_count * (16 + self._outputs_per_event() * _BYTES_PER_OUTPUT))

    def __repr__(self) -> str:
        shown = self.geometry.arguments() | self._shown_settings()
        return f"{type(self).__name__}({', '.join(f'{n}={v!r}' for n, v in shown.items())})"

    def __setattr__(self, name: str, value: Any) -> None:
        declared = self._declared.get(name)
        if "geometry" not in self.__dict__ and declared is not None:
            self.__dict__[name] = value  # `__post_init__` checks it, once the geometry is known.
        elif declared is None:
            if name == "threads" and value is not None:
                value = whole_number(name, value, 1, 2**16)
            self._refuse_unknown(name)
            super().__setattr__(name, value)
        elif declared.is_fixed:
            raise AttributeError(f"{name} cannot be changed; make a new {type(self).__name__}")
        else:
            self._store(name, self._checked(name, value))
            self.__dict__["_warm_for"] = None

    def _refuse_unknown(self, name: str) -> None:
        """A misspelt setting, or another method's, would read back as set and do nothing."""
        if name.startswith("_") or "geometry" not in self.__dict__ or hasattr(self, name):
            return
        is_like_a_setting = difflib.get_close_matches(name, _setting_names(Method), 1, 0.8)
        if is_like_a_setting and not _has_own_init(type(self)):
            raise AttributeError(
                f"{type(self).__name__} has no setting {name!r}; {self._where_settings_are()}"
            )

    def _where_settings_are(self) -> str:
        return f"it has {', '.join(self.settings()) or 'none'}"

    def _set_geometry(self, geometry: Geometry) -> None:
        shown = {name: getattr(geometry, name) for name in GEOMETRY} | geometry.arguments()
        if geometry.fit == "crop" and geometry.sensor_size:
            shown["crop"] = geometry.grid.crop
        self.__dict__.update(shown, geometry=geometry)

    def _checked(self, name: str, value: Any) -> Any:
        return self._declared[name].checked(name, value)

    def _store(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)

    def _shown_settings(self) -> dict[str, Any]:
        return self.settings()

    def _tunable(self) -> tuple[Method, str, Tunable] | None:
        """What `calibrate` turns: its owner, its name and its range."""
        if (name := self._tunable_name) and (tunable := self._declared[name].tunable):
            return self, name, tunable
        return None

    def _prefer_speed(self) -> None:
        """Switch to the fastest way to the same events. Called on the copy that is calibrated."""

    def _on_device(self, events: Any) -> Any:
        """A call's output, computed where the events are, or None to leave it to the CPU."""

    def _check_can_stream(self) -> None:
        """Raise `CannotStream` if the method needs the whole recording."""

    def _outputs_per_event(self) -> float:
        """The most that is usual."""
        return 1.0

    def _grid_for(self, sensor_size: Size) -> Grid:
        return self.geometry.grid_for(sensor_size)

    def _steps(self, grid: Grid) -> list[Step]:
        return [(self.geometry, grid)]

    def _stage(self, grid: Grid) -> Stage:
        if grid.crop is None:
            return self.open(grid)
        return ChainStage(grid, [CropStage(grid), self.open(grid.inside)])

    def _thread_limit(self) -> int:
        return self.threads or usable_cores()

    def _warm_up(self, form: EventFormat) -> None:
        if self._warm_for is not form:
            warm_up(lambda: self._stage(self.grid), form)
            self.__dict__["_warm_for"] = form


def _setting_names(method: type[Method]) -> set[str]:
    return {*method._declared}.union(*map(_setting_names, method.__subclasses__()))


def _has_own_init(method: type[Method]) -> bool:
    """Whether a user wrote its constructor, which may then set attributes of any name."""
    owner = next(base for base in method.__mro__ if "__init__" in vars(base))
    return "__dataclass_fields__" not in vars(owner) and not owner.__module__.startswith(
        "torchevdown."
    )
