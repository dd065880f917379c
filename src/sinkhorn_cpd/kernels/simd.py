"""A Numba type of 16 float32 lanes.

Neighbour loops are too short for the auto-vectoriser, so the kernels state their vectors. LLVM maps
them to whatever the processor has: one AVX-512 register, two of AVX2 or four of NEON. Arithmetic
operators work on lanes, and any scalar argument is copied to every lane.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_FUSE = ("contract",)
# Minimax fit of 2**x on [-1/2, 1/2], highest power first. The relative error is under 4e-6.
_EXP2 = (9.5701019e-3, 5.5917860e-2, 2.4024745e-1, 6.9312181e-1, 9.9999926e-1)


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Return float32 zeros whose lanes do not straddle cache lines, which would double the loads."""
    spare = np.zeros(math.prod(shape) + WIDTH, np.float32)
    return spare[-spare.ctypes.data // 4 % WIDTH :][: math.prod(shape)].reshape(shape)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _broadcast(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS([0] * WIDTH))


def _lower(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `emit(builder, *vectors)` into a Numba code generator."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value
            if kind == _LANES
            else _broadcast(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return generate


def _llvm(builder: Any, name: str, returns: Any, *values: Any) -> Any:
    kind = ir.FunctionType(returns, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)


def _define(symbols: tuple[Any, Any], instruction: str) -> None:
    generate = _lower(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSE))
    for symbol in symbols:
        type_callable(symbol)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
        for kinds in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
            lower_builtin(symbol, *kinds)(generate)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv, operator.itruediv), "fdiv")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Point at `array[i, j, :]`, for the arguments (array, i, j, ...)."""
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, values[0])
    index = [context.cast(builder, values[k], signature.args[k], types.intp) for k in (1, 2)]
    index.append(context.get_constant(types.intp, 0))
    item = cgutils.get_item_pointer(
        context, builder, kind, array, index, boundscheck=context.enable_boundscheck
    )
    return builder.bitcast(item, _FLOATS.as_pointer())


@intrinsic
def load(_: Any, array: Any, i: Any, j: Any) -> Any:
    """Read `array[i, j, :]` of a C-ordered float32 array whose last axis is `WIDTH` long."""
    return _LANES(array, i, j), lambda c, b, s, v: b.load(_address(c, b, s, v), typ=_FLOATS, align=4)


@intrinsic
def store(_: Any, array: Any, i: Any, j: Any, value: Any) -> Any:
    """Write `array[i, j, :]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature, values), align=4)

    return types.void(array, i, j, value), generate


@intrinsic
def splat(_: Any, a: Any) -> Any:
    """Copy a scalar to every lane."""
    return _LANES(a), _lower(lambda _, a: a)


@intrinsic
def tag(_: Any, index: Any) -> Any:
    """Fill the lanes with an integer's bits, to be chosen by `where_below` and viewed as int32 later."""
    return _LANES(types.int32), lambda c, b, s, v: _broadcast(b, b.bitcast(v[0], ir.FloatType()))


@intrinsic
def lane(_: Any, a: Any, index: Any) -> Any:
    """Return one lane."""
    return types.float32(a, types.intp), lambda c, b, s, v: b.extract_element(*v)


@intrinsic
def total(_: Any, a: Any) -> Any:
    """Return the sum of the lanes."""

    def emit(builder: Any, a: Any) -> Any:
        for half in (8, 4, 2, 1):
            a = builder.fadd(a, builder.shuffle_vector(a, a, _INTEGERS([i ^ half for i in range(WIDTH)])))
        return builder.extract_element(a, ir.IntType(32)(0))

    return types.float32(a), _lower(emit)


@intrinsic
def below(_: Any, a: Any, b: Any) -> Any:
    """Return an integer whose bit i says whether a < b in lane i."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.zext(
            builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH)), ir.IntType(64)
        )

    return types.int64(a, b), _lower(emit)


@intrinsic
def where_below(_: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """Return `yes` in the lanes where a < b and `no` in the others."""
    return _LANES(a, b, yes, no), _lower(
        lambda x, a, b, yes, no: x.select(x.fcmp_ordered("<", a, b), yes, no)
    )


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    return _LANES(a, b), _lower(lambda x, a, b: x.select(x.fcmp_ordered(">", a, b), a, b))


@intrinsic
def smaller(_: Any, a: Any, b: Any) -> Any:
    return _LANES(a, b), _lower(lambda x, a, b: x.select(x.fcmp_ordered("<", a, b), a, b))


@intrinsic
def magnitude(_: Any, a: Any) -> Any:
    return _LANES(a), _lower(lambda builder, a: _llvm(builder, f"fabs.v{WIDTH}f32", _FLOATS, a))


@intrinsic
def root(_: Any, a: Any) -> Any:
    return _LANES(a), _lower(lambda builder, a: _llvm(builder, f"sqrt.v{WIDTH}f32", _FLOATS, a))


@intrinsic
def exp2(_: Any, a: Any) -> Any:
    """Return 2**a for |a| < 126. Other lanes hold garbage, which the caller must mask."""

    def emit(builder: Any, a: Any) -> Any:
        whole = _llvm(builder, f"rint.v{WIDTH}f32", _FLOATS, a)
        fraction = builder.fsub(a, whole)
        power = _FLOATS([_EXP2[0]] * WIDTH)
        for term in _EXP2[1:]:
            power = builder.fadd(
                builder.fmul(power, fraction, flags=_FUSE), _FLOATS([term] * WIDTH), flags=_FUSE
            )
        exponent = builder.shl(builder.fptosi(whole, _INTEGERS), _INTEGERS([23] * WIDTH))
        return builder.bitcast(builder.add(builder.bitcast(power, _INTEGERS), exponent), _FLOATS)

    return _LANES(a), _lower(emit)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit of an integer that is not 0."""
    return types.int64(types.int64), lambda c, b, s, v: b.cttz(v[0], ir.IntType(1)(1))


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda c, b, s, v: b.ctpop(v[0])
