"""How a method declares its settings, each once: type, default, check and description."""

import dataclasses
import inspect
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, dataclass_transform, get_args

from torchevdown._arguments import number, one_of, whole_number

# Takes a setting's name and value, and returns the value to store or raises ValueError.
Check = Callable[[str, Any], Any]

if TYPE_CHECKING:
    type Tuned = Any  # A number, which a module holds as a tensor.
else:
    Tuned = float


@dataclasses.dataclass(frozen=True)
class Tunable:
    """Marks the setting that `calibrate` turns. A module keeps it in its `state_dict`.

    Args:
        fewest_at: The positive value that gives the fewest events.
        most_at: The positive value that gives the most.
        is_whole: It takes whole numbers only.
    """

    fewest_at: float
    most_at: float
    is_whole: bool = False


@dataclasses.dataclass(frozen=True)
class Setting:
    default: Any
    description: str = ""
    check: Check | None = None
    tunable: Tunable | None = None
    # The values of a `Literal`.
    choices: tuple[Any, ...] = ()
    # It cannot be assigned later.
    is_fixed: bool = False
    # It changes what the tuned value means, so the two are stored together.
    sets_unit: bool = False

    def checked(self, name: str, value: Any) -> Any:
        if self.choices:
            return one_of(name, value, self.choices)
        return value if self.check is None else self.check(name, value)


def setting(
    *,
    default: Any = dataclasses.MISSING,
    doc: str = "",
    check: Check | None = None,
    tunable: Tunable | None = None,
    is_fixed: bool = False,
    sets_unit: bool = False,
    kw_only: bool = True,
    init: bool = True,
) -> Any:
    """Declare a setting of a `Method`, as `name: type = setting(...)` in its class.

    Args:
        default: Its value unless one is given.
        doc: Its description, for `help()`.
        check: Takes its name and a value, and returns the value or raises `ValueError`. A `bool`
            or a `Literal` needs none, and nor does a tunable that takes just its range.
        tunable: Lets `calibrate` turn it. A method has at most one.
        is_fixed: Refuse assignment after construction.
        sets_unit: This `Literal` changes what the tunable's value means.
        kw_only: The constructor takes it only by name.
        init: The constructor takes it.

    Returns:
        A dataclass field.
    """
    if check is None and tunable is not None:
        least, most = sorted((tunable.fewest_at, tunable.most_at))
        check = whole(int(least), int(most)) if tunable.is_whole else real(least, most)
    declared = Setting(default, doc, check, tunable, (), is_fixed, sets_unit)
    return dataclasses.field(
        default=default, kw_only=kw_only, init=init, metadata={Setting: declared}
    )


def real(least: float, most: float, unit: str = "") -> Check:
    """Make the check of a setting that is a number.

    Args:
        least: The lowest value allowed.
        most: The highest.
        unit: For the error message, such as "microseconds".

    Returns:
        A `check` for `setting`.
    """
    return lambda name, value: number(_with_unit(name, unit), value, least, most)


def whole(least: int, most: int, unit: str = "") -> Check:
    """Make the check of a setting that is a whole number.

    Args:
        least: The lowest value allowed.
        most: The highest.
        unit: For the error message, such as "microseconds".

    Returns:
        A `check` for `setting`.
    """
    return lambda name, value: whole_number(_with_unit(name, unit), value, least, most)


def _with_unit(name: str, unit: str) -> str:
    return f"{name} (in {unit})" if unit else name


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(setting,))
class Declared:
    """A class whose annotated attributes are settings. They give its constructor and its `Args`."""

    _declared: ClassVar[dict[str, Setting]] = {}
    _tunable_name: ClassVar[str | None] = None
    # Its docstring as written, before the arguments were added.
    _summary: ClassVar[str] = ""
    _closing_doc: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        written = inspect.cleandoc(cls.__doc__ or "")
        if own := inspect.get_annotations(cls):
            dataclasses.dataclass(cls, eq=False, repr=False, kw_only=True)
            fields = dataclasses.fields(cls)  # type: ignore[arg-type]
            cls._declared = {field.name: _setting_of(field) for field in fields if field.init}
            cls._tunable_name = next((n for n, s in cls._declared.items() if s.tunable), None)
            for name in own.keys() & cls._declared.keys() & vars(cls).keys():
                delattr(cls, name)  # The default would hide a module's tensor of that name.
        if written:
            cls._summary = written
        cls.__doc__ = cls._summary if "\nArgs:" in cls._summary else _documented(cls)


def _setting_of(field: dataclasses.Field[Any]) -> Setting:
    declared = field.metadata.get(Setting, Setting(field.default))
    if field.type in (bool, "bool"):
        return dataclasses.replace(declared, choices=(True, False))
    if getattr(field.type, "__origin__", None) is Literal:
        return dataclasses.replace(declared, choices=get_args(field.type))
    return declared


def _documented(cls: type[Declared]) -> str:
    summary, heading, example = cls._summary.partition("\n\nExample:")
    arguments = "\n".join(
        textwrap.fill(
            f"{name}: {declared.description}", 96, initial_indent=" " * 4, subsequent_indent=" " * 8
        )
        for name, declared in cls._declared.items()
    )
    return f"{summary}\n\nArgs:\n{arguments}\n\n{cls._closing_doc}{heading}{example}"
