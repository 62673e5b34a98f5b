"""A vector of 16 floats for Numba kernels.

Numba vectorises simple loops by itself, but it will not keep a block of running sums in registers, which is
where matrix products and correlations get their speed. LLVM lowers this type to whatever the processor has.
Positions are flat offsets into C-contiguous float32 arrays and are not checked.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
QUARTER = LANES // 4
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_QUARTER = ir.VectorType(ir.FloatType(), QUARTER)
_INT = ir.IntType(32)


class _VectorType(types.Type):
    pass


_vector = _VectorType("veinray_vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


def _is_floats(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return (_vector(array, types.intp), build) if _is_floats(array) else None


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return (types.void(array, types.intp, _vector), build) if _is_floats(array) else None


def _lanes(builder: Any, value: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.VectorType(_INT, len(lanes))(lanes))


@intrinsic
def load_quarter(typing: Any, array: Any, offset: Any) -> Any:
    """Four floats, in each quarter of the vector."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, args), _QUARTER.as_pointer())
        return _lanes(builder, builder.load(address, align=4), [*range(QUARTER)] * 4)

    return (_vector(array, types.intp), build) if _is_floats(array) else None


@intrinsic
def store_quarter(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """The first quarter alone."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), _QUARTER.as_pointer())
        builder.store(_lanes(builder, args[2], [*range(QUARTER)]), address, align=4)

    return (types.void(array, types.intp, _vector), build) if _is_floats(array) else None


@intrinsic
def add_quarters(typing: Any, value: Any) -> Any:
    """The sum of the four quarters, in each."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = builder.fadd(args[0], _lanes(builder, args[0], [lane ^ 2 * QUARTER for lane in range(LANES)]))
        return builder.fadd(halves, _lanes(builder, halves, [lane ^ QUARTER for lane in range(LANES)]))

    return _vector(_vector), build


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start moving a cache line toward the core. Harmless past the array's end."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        builder.call(function, [address, _INT(0), _INT(2), _INT(1)])

    return types.void(array, types.intp), build


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    """The number in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), args[0], _INT(0))
        return _lanes(builder, first, [0] * LANES)

    return _vector(types.float32), build


@intrinsic
def maximum(typing: Any, left: Any, right: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return _vector(_vector, _vector), build


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(function, [ir.FloatType()(0), args[0]], fastmath=("fast",))

    return types.float32(_vector), build


@intrinsic
def wide_registers(typing: Any) -> Any:
    """Whether the code is compiled for 32 registers of a whole vector each, as AVX-512 has."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_constant(types.boolean, "+avx512f" in context.codegen().magic_tuple()[-1])

    return types.boolean(), build


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=("contract",))

        return _vector(_vector, _vector), build

    @overload(operation)
    def implement(left, right):  # type: ignore[no-untyped-def]  # Numba compares this signature with the lambda's
        return (lambda left, right: apply(left, right)) if left == right == _vector else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
