"""A vector of floats for kernels, which compiles to the processor's own vector instructions.

numba vectorises a plain loop only after checking at run time that its arrays do not overlap, and
on short rows those checks cost more than the arithmetic. `Lanes` supports +, - and * with another
or with a float. Nothing here checks bounds.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from bayeshap._core.types import Floats

LANES = 8
Lanes = Any
# A line for each byte, with 1 in the lanes of its set bits.
BITS = (np.arange(2**LANES)[:, None] >> np.arange(LANES) & 1).astype(float)

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType(f"{LANES} lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _as_vector(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _define(operation: Any, instruction: str) -> None:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = (_as_vector(builder, value) for value in arguments)
        return getattr(builder, instruction)(*vectors, flags=("contract",))  # may fuse a * b + c

    type_callable(operation)(lambda context: lambda a, b: _lanes if _lanes in (a, b) else None)
    for kinds in (_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes):
        lower_builtin(operation, *kinds)(build)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    start = builder.mul(arguments[1], builder.extract_value(array.shape, 1))
    first = builder.gep(array.data, [builder.add(start, arguments[2])])
    return builder.bitcast(first, _VECTOR.as_pointer())


def _load(context: Any, array: Any, line: Any, column: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _lanes(array, types.intp, types.intp), build


def _store(context: Any, array: Any, line: Any, column: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, types.intp, _lanes), build


def _filled(context: Any, value: Any) -> Any:
    return _lanes(types.float64), lambda _, builder, signature, x: _as_vector(builder, x[0])


def _at_most(context: Any, cells: Any, threshold: Any, missing: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells, threshold, missing = (_as_vector(builder, value) for value in arguments)
        other = builder.select(builder.fcmp_unordered("uno", cells, cells), missing, _VECTOR(None))
        below = builder.fcmp_ordered("<=", cells, threshold)
        return builder.select(below, _VECTOR([1.0] * LANES), other)

    return _lanes(_lanes, types.float64, types.float64), build


# `load` and `store` take array[line, column : column + LANES] of a C-ordered array of float64.
load: Callable[[Floats, int, int], Lanes] = intrinsic(_load)
store: Callable[[Floats, int, int, Lanes], None] = intrinsic(_store)
filled: Callable[[float], Lanes] = intrinsic(_filled)
# 1 where a cell is at most the threshold, 0 where it is above, and the third argument for NaN.
at_most: Callable[[Lanes, float, float], Lanes] = intrinsic(_at_most)
