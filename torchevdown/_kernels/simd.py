"""Sixteen floats as one Numba value.

LLVM maps them to whatever vectors the processor has. Its own vectoriser gives up on a loop that
updates many rows of one array and reports which lanes fired. Arithmetic mixes lanes and numbers.
A comparison gives an integer with one bit a lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_BYTES = ir.VectorType(ir.IntType(8), WIDTH)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: _LanesType) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


def splat(builder: Any, number: Any) -> Any:
    lanes = ir.VectorType(number.type, WIDTH)(ir.Undefined)
    first = builder.insert_element(lanes, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _as_lanes(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    if value_type == _LANES:
        return value
    return splat(builder, context.cast(builder, value, value_type, types.float32))


def _define(function: Any, result: types.Type, emit: Callable[[Any, Any, Any], Any]) -> None:
    @type_callable(function)
    def _(context: Any) -> Any:
        return lambda a, b: result if _LANES in (a, b) else None

    @lower_builtin(function, _LanesType, _LanesType)
    @lower_builtin(function, _LanesType, types.Number)
    @lower_builtin(function, types.Number, _LanesType)
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        typed = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair) for pair in typed))


def _arithmetic(name: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _comparison(symbol: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: builder.zext(
        builder.bitcast(builder.fcmp_ordered(symbol, a, b), ir.IntType(WIDTH)), ir.IntType(64)
    )


_define(operator.add, _LANES, _arithmetic("fadd"))
_define(operator.sub, _LANES, _arithmetic("fsub"))
_define(operator.mul, _LANES, _arithmetic("fmul"))
_define(operator.truediv, _LANES, _arithmetic("fdiv"))
_define(operator.lt, types.int64, _comparison("<"))
_define(operator.gt, types.int64, _comparison(">"))


def address_of(context: Any, builder: Any, kind: Any, vector: Any, value: Any, start: Any) -> Any:
    """Of WIDTH elements of an array."""
    array = context.make_array(kind)(context, builder, value)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(WIDTH - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [start]), vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """`array[start : start + WIDTH]` of a contiguous float32 array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, signature.args[0], _VECTOR, *arguments)
        return builder.load(address, align=4)

    return _LANES(array, types.int64), emit


@intrinsic
def take_bytes(_: Any, array: Any, start: Any) -> Any:
    """As `load`, from a uint8 array, in which it leaves zeros."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, signature.args[0], _BYTES, *arguments)
        lanes = builder.uitofp(builder.load(address, align=1), _VECTOR)
        builder.store(_BYTES(None), address, align=1)
        return lanes

    return _LANES(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, signature.args[0], _VECTOR, *arguments[:2])
        builder.store(arguments[2], address, align=4)
        return context.get_dummy_value()

    return types.none(array, types.int64, _LANES), emit


@intrinsic
def where(_: Any, bits: Any, chosen: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        narrow = builder.trunc(arguments[0], ir.IntType(WIDTH))
        mask = builder.bitcast(narrow, ir.VectorType(ir.IntType(1), WIDTH))
        typed = zip(arguments[1:], signature.args[1:], strict=True)
        return builder.select(mask, *(_as_lanes(context, builder, *pair) for pair in typed))

    return _LANES(types.int64, chosen, otherwise), emit
