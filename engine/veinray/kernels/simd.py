"""A vector of 16 floats for Numba kernels.

Numba vectorises simple loops by itself, but it will not keep a block of running sums in registers, which is
where matrix products and correlations get their speed. LLVM lowers this type to whatever the processor has.
Positions are flat offsets into C-contiguous float32 arrays and are not checked.
"""

import operator
from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)


class _VectorType(types.Type):
    pass


FLOATS = _VectorType("veinray_vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def pick_lanes(builder: Any, value: Any, lanes: Iterable[int]) -> Any:
    places = list(lanes)
    return builder.shuffle_vector(value, value, ir.VectorType(_INT, len(places))(places))


def in_every_lane(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, _INT(0))
    return pick_lanes(builder, first, [0] * LANES)


def call_llvm(builder: Any, name: str, result: Any, *args: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **options)


def compiled_for(context: Any, feature: str) -> bool:
    return f"+{feature}" in context.codegen().magic_tuple()[-1].split(",")


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


def _is_floats(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return (FLOATS(array, types.intp), build) if _is_floats(array) else None


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return (types.void(array, types.intp, FLOATS), build) if _is_floats(array) else None


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start moving a cache line toward the core. Harmless past the array's end."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(2), _INT(1))

    return types.void(array, types.intp), build


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    """The number in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return in_every_lane(builder, args[0])

    return FLOATS(types.float32), build


@intrinsic
def maximum(typing: Any, left: Any, right: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return FLOATS(FLOATS, FLOATS), build


@intrinsic
def minimum(typing: Any, left: Any, right: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args), *args)

    return FLOATS(FLOATS, FLOATS), build


@intrinsic
def neighbours(typing: Any, value: Any) -> Any:
    """Each lane's left neighbour, and its right one, with the two ends joined."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        turned = [pick_lanes(builder, args[0], ((lane + by) % LANES for lane in range(LANES))) for by in (-1, 1)]
        return context.make_tuple(builder, signature.return_type, turned)

    return types.UniTuple(FLOATS, 2)(FLOATS), build


@intrinsic
def root(typing: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call_llvm(builder, f"llvm.sqrt.v{LANES}f32", _VECTOR, *args)

    return FLOATS(FLOATS), build


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        return call_llvm(builder, name, ir.FloatType(), ir.FloatType()(0), *args, fastmath=("fast",))

    return types.float32(FLOATS), build


@intrinsic
def greatest(typing: Any, value: Any) -> Any:
    """The greatest of the lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call_llvm(builder, f"llvm.vector.reduce.fmax.v{LANES}f32", ir.FloatType(), *args, fastmath=("fast",))

    return types.float32(FLOATS), build


@intrinsic
def wide_registers(typing: Any) -> Any:
    """Whether the code is compiled for 32 registers of a whole vector each, as AVX-512 has."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_constant(types.boolean, compiled_for(context, "avx512f"))

    return types.boolean(), build


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=("contract",))

        return FLOATS(FLOATS, FLOATS), build

    @overload(operation)
    def implement(left, right):  # type: ignore[no-untyped-def]  # Numba compares this signature with the lambda's
        return (lambda left, right: apply(left, right)) if left == right == FLOATS else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
