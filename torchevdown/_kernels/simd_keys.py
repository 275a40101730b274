"""Check and key sixteen events at once, in the processor's vectors.

A table lookup cannot be vectorised with any gain, so this takes a formula for each coordinate `c`:
its part of the key is `(c * scale >> shift) * per_cell + c * per_pixel + offset`, in 32 bits.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from torchevdown._kernels.columns import REJECTED, SAW_MINUS_ONE, SAW_ONE, SAW_ZERO
from torchevdown._kernels.simd import WIDTH, address_of, splat

# The side of the sensor, then the five numbers above.
FORMULA_LENGTH = 6
# In bytes. Longer records are read one by one: a shuffle of them takes too long to compile.
_WIDEST_SHUFFLED = 32
_I32, _I64 = ir.IntType(32), ir.IntType(64)


def _lanes(bits: int, count: int = WIDTH) -> ir.VectorType:
    return ir.VectorType(ir.IntType(bits), count)


def _field(context: Any, builder: Any, name: str, kind: Any, columns: Any, index: Any) -> Any:
    """One field of sixteen events, as int64."""
    if isinstance(kind, types.Array):
        field, offset = kind.dtype.typeof(name), kind.dtype.offset(name)
    else:
        number, offset = "xytp".index(name), 0
        kind, columns = kind[number], builder.extract_value(columns, number)
        field = kind.dtype
    size, stride = (context.get_abi_sizeof(context.get_data_type(t)) for t in (field, kind.dtype))
    rows = _lanes(8, WIDTH * stride) if stride <= _WIDEST_SHUFFLED else ir.IntType(8)
    start = address_of(context, builder, kind, rows, columns, index)
    if stride <= _WIDEST_SHUFFLED:
        raw = builder.load(start, align=1)
        picks = [event * stride + offset + byte for event in range(WIDTH) for byte in range(size)]
        picked = builder.shuffle_vector(raw, raw, _lanes(32, len(picks))(picks))
        values = builder.bitcast(picked, _lanes(8 * size))
    else:
        values = _lanes(8 * size)(None)
        for event in range(WIDTH):
            at = builder.gep(start, [_I64(event * stride + offset)])
            value = builder.load(builder.bitcast(at, values.type.element.as_pointer()), align=1)
            values = builder.insert_element(values, value, _I32(event))
    if field == types.boolean:
        values = builder.icmp_unsigned("!=", values, values.type(None))
    return (builder.sext if getattr(field, "signed", False) else builder.zext)(values, _lanes(64))


def _part(builder: Any, coordinates: Any, formula: list[Any]) -> tuple[Any, Any]:
    """What a coordinate adds to the key, and whether it lies outside the sensor."""
    side, scale, shift, per_cell, per_pixel, offset = formula
    # Narrowed first, so that short coordinates never have to be widened to 64 bits.
    narrow = builder.trunc(coordinates, _lanes(32))
    is_huge = builder.icmp_unsigned("!=", builder.sext(narrow, _lanes(64)), coordinates)
    cells = builder.lshr(builder.mul(narrow, scale), shift)
    part = builder.add(builder.mul(cells, per_cell), builder.mul(narrow, per_pixel))
    is_outside = builder.or_(is_huge, builder.icmp_unsigned(">=", narrow, side))
    return builder.add(part, offset), is_outside


def _bit_if_any(builder: Any, mask: Any, bit: int) -> Any:
    bits = builder.bitcast(mask, ir.IntType(WIDTH))
    return builder.select(builder.icmp_unsigned("!=", bits, bits.type(0)), _I64(bit), _I64(0))


@intrinsic
def key_sixteen(
    _: Any, columns: Any, index: Any, previous: Any, formulas: Any, keys: Any, times: Any, at: Any
) -> Any:
    """Write the keys and times from `at` on. Returns the polarity bits, and REJECTED if bad."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kinds = signature.args
        x, y, t, p = (_field(context, builder, name, kinds[0], *arguments[:2]) for name in "xytp")
        data = context.make_array(kinds[3])(context, builder, arguments[3]).data
        numbers = [
            splat(builder, builder.trunc(builder.load(builder.gep(data, [_I64(i)])), _I32))
            for i in range(2 * FORMULA_LENGTH)
        ]
        of_x, x_is_bad = _part(builder, x, numbers[:FORMULA_LENGTH])
        of_y, y_is_bad = _part(builder, y, numbers[FORMULA_LENGTH:])
        is_minus, is_zero, is_on = (builder.icmp_signed("==", p, p.type(v)) for v in (-1, 0, 1))
        key = builder.add(builder.add(of_x, of_y), builder.zext(is_on, of_x.type))
        for number, values in ((4, builder.zext(key, t.type)), (5, t)):
            target = kinds[number], t.type, arguments[number], arguments[6]
            builder.store(values, address_of(context, builder, *target), align=8)

        order = _lanes(32)([WIDTH, *range(WIDTH - 1)])
        before = builder.shuffle_vector(t, splat(builder, arguments[2]), order)
        is_bad = builder.or_(builder.or_(x_is_bad, y_is_bad), builder.icmp_signed("<", t, before))
        is_known = builder.or_(builder.or_(is_minus, is_zero), is_on)
        seen = _bit_if_any(builder, builder.or_(is_bad, builder.not_(is_known)), REJECTED)
        for mask, bit in ((is_minus, SAW_MINUS_ONE), (is_zero, SAW_ZERO), (is_on, SAW_ONE)):
            seen = builder.or_(seen, _bit_if_any(builder, mask, bit))
        return seen

    signature = types.int64(columns, types.int64, types.int64, formulas, keys, times, types.int64)
    return signature, emit
