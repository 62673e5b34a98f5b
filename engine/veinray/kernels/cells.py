"""A vector of 16 cells for Numba kernels. A cell is four signed bytes, or the 32-bit sum of their products.

A ridge map has four directions, so one instruction of AVX-512 VNNI multiplies and adds 16 of its cells. All sums are
exact, and so the same on any processor. Positions count cells in C-contiguous int8 arrays, and are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from veinray.kernels.simd import FLOATS, LANES, call_llvm, compiled_for, in_every_lane, pick_lanes

LIFT = 64  # what `lifted` adds to each byte
_PLACES = 16  # between two cells, at which `interpolate` can read
_BYTE, _SHORT, _INT, _LONG = map(ir.IntType, (8, 16, 32, 64))
_CELLS, _SHORTS, _BYTES = ir.VectorType(_INT, LANES), ir.VectorType(_SHORT, 2 * LANES), ir.VectorType(_BYTE, 4 * LANES)


class _CellsType(types.Type):
    pass


_cells = _CellsType("veinray_cells")


@register_model(_CellsType)
class _CellsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _CELLS)


def _is_bytes(array: Any) -> bool:
    return array.dtype == types.int8 and array.layout == "C"


def _address(context: Any, builder: Any, signature: Any, args: Any, kind: Any = _CELLS) -> Any:
    data = builder.bitcast(context.make_array(signature.args[0])(context, builder, args[0]).data, _INT.as_pointer())
    return builder.bitcast(builder.gep(data, [args[1]]), kind.as_pointer())


def _filled(kind: Any, value: float) -> Any:
    return kind([value] * kind.count)


@intrinsic
def no_cells(typing: Any) -> Any:
    """Zeros."""
    return _cells(), lambda *_: _CELLS(None)


@intrinsic
def load_cells(typing: Any, array: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=1)

    return (_cells(array, types.intp), build) if _is_bytes(array) else None


@intrinsic
def repeat_cell(typing: Any, array: Any, at: Any) -> Any:
    """One cell in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return in_every_lane(builder, builder.load(_address(context, builder, signature, args, _INT), align=1))

    return (_cells(array, types.intp), build) if _is_bytes(array) else None


@intrinsic
def store_cells(typing: Any, array: Any, at: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=1)

    return (types.void(array, types.intp, _cells), build) if _is_bytes(array) else None


@intrinsic
def lifted(typing: Any, value: Any) -> Any:
    """With LIFT added to each byte."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.add(builder.bitcast(args[0], _BYTES), _filled(_BYTES, LIFT)), _CELLS)

    return _cells(_cells), build


@intrinsic
def sizes(typing: Any, value: Any) -> Any:
    """The absolute value of each byte."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = builder.bitcast(args[0], _BYTES), ir.IntType(1)(0)
        return builder.bitcast(call_llvm(builder, f"llvm.abs.v{_BYTES.count}i8", _BYTES, *given), _CELLS)

    return _cells(_cells), build


@intrinsic
def add_products(typing: Any, sums: Any, positive: Any, signed: Any) -> Any:
    """`sums` plus, in each lane, the products of its four pairs of bytes. Those of `positive` are from 0 to 127."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if compiled_for(context, "avx512vnni"):
            return call_llvm(builder, "llvm.x86.avx512.vpdpbusd.512", _CELLS, *args)
        multiply = _avx2_products if compiled_for(context, "avx2") else _plain_products
        return builder.add(args[0], multiply(builder, *args[1:]))

    return _cells(_cells, _cells, _cells), build


def _avx2_products(builder: Any, *factors: Any) -> Any:
    shorts, halves = ir.VectorType(_SHORT, LANES), []
    for first in (0, 2 * LANES):
        given = (pick_lanes(builder, builder.bitcast(own, _BYTES), range(first, first + 2 * LANES)) for own in factors)
        pairs = call_llvm(builder, "llvm.x86.avx2.pmadd.ub.sw", shorts, *given)
        kind = ir.VectorType(_INT, LANES // 2)
        halves.append(call_llvm(builder, "llvm.x86.avx2.pmadd.wd", kind, pairs, _filled(shorts, 1)))
    return builder.shuffle_vector(*halves, _CELLS([*range(LANES)]))


def _plain_products(builder: Any, *factors: Any) -> Any:
    (a, b), (c, d) = (_even_and_odd(builder, builder.bitcast(own, _SHORTS)) for own in factors)
    pairs = builder.add(builder.mul(a, c), builder.mul(b, d))
    return builder.add(*_even_and_odd(builder, builder.bitcast(pairs, _CELLS)))


def _even_and_odd(builder: Any, value: Any) -> tuple[Any, Any]:
    """The lower and the upper half of each lane, with their signs."""
    half = _filled(value.type, value.type.element.width // 2)
    return builder.ashr(builder.shl(value, half), half), builder.ashr(value, half)


@intrinsic
def as_floats(typing: Any, sums: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], context.get_value_type(FLOATS))

    return FLOATS(_cells), build


@intrinsic
def as_cells(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Four sums, in units of 1 / LIFT, as the bytes of cells that can be `lifted`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cells = _CELLS(None)
        for byte, sums in enumerate(args):
            value = builder.ashr(builder.add(sums, _filled(_CELLS, LIFT // 2)), _filled(_CELLS, LIFT.bit_length() - 1))
            for bound, limit in (("smax", -LIFT), ("smin", LIFT - 1)):
                value = call_llvm(builder, f"llvm.{bound}.v{LANES}i32", _CELLS, value, _filled(_CELLS, limit))
            value = builder.shl(builder.and_(value, _filled(_CELLS, 255)), _filled(_CELLS, 8 * byte))
            cells = builder.or_(cells, value)
        return cells

    return _cells(_cells, _cells, _cells, _cells), build


@intrinsic
def interpolate(typing: Any, array: Any, width: Any, x: Any, y: Any) -> Any:
    """Half of a map's bilinear value at 16 places, so that it can be `lifted`. Its bytes are from -126 to 126."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def whole_and_shares(place: Any) -> tuple[Any, list[Any]]:
            steps = builder.fadd(builder.fmul(place, _filled(place.type, _PLACES)), _filled(place.type, 0.5))
            steps = builder.fptosi(steps, _CELLS)
            share = builder.mul(builder.and_(steps, _filled(_CELLS, _PLACES - 1)), _filled(_CELLS, 0x10001))
            share = builder.bitcast(share, _SHORTS)  # in both halves of a lane
            return builder.udiv(steps, _filled(_CELLS, _PLACES)), [builder.sub(_filled(_SHORTS, _PLACES), share), share]

        (left, across), (top, down) = whole_and_shares(args[2]), whole_and_shares(args[3])
        corners = builder.add(builder.mul(top, in_every_lane(builder, builder.trunc(args[1], _INT))), left)
        sums = [_filled(_SHORTS, _PLACES**2)] * 2  # for rounding
        for row, row_share in zip((args[1].type(0), args[1]), down, strict=True):
            pairs = _gather_pairs(builder, _address(context, builder, signature, (args[0], row), _INT), corners)
            for column, share in enumerate(across):
                cells = builder.bitcast(pick_lanes(builder, pairs, range(column, 2 * LANES, 2)), _SHORTS)
                weight = builder.mul(row_share, share)
                halves = zip(sums, _even_and_odd(builder, cells), strict=True)
                sums = [builder.add(before, builder.mul(weight, half)) for before, half in halves]
        even, odd = (builder.ashr(own, _filled(_SHORTS, 9)) for own in sums)
        joined = builder.or_(builder.and_(even, _filled(_SHORTS, 255)), builder.shl(odd, _filled(_SHORTS, 8)))
        return builder.bitcast(joined, _CELLS)

    return (_cells(array, types.intp, FLOATS, FLOATS), build) if _is_bytes(array) else None


def _gather_pairs(builder: Any, first: Any, places: Any) -> Any:
    """The cell at each place, and the one after it."""
    pairs = ir.VectorType(_LONG, LANES)(ir.Undefined)
    for lane in map(_INT, range(LANES)):
        address = builder.gep(first, [builder.zext(builder.extract_element(places, lane), _LONG)])
        pairs = builder.insert_element(pairs, builder.load(builder.bitcast(address, _LONG.as_pointer()), align=1), lane)
    return builder.bitcast(pairs, ir.VectorType(_INT, 2 * LANES))
