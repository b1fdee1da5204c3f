"""The operations of `lanes.py` as LLVM vectors, which suit any processor.

Importing this registers them.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from pgm.runtime import lanes

_VECTOR = ir.VectorType(ir.DoubleType(), lanes.WIDTH)
_WORDS = ir.VectorType(ir.IntType(64), lanes.WIDTH)
_INDEX = ir.IntType(32)


class LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = LanesType("Lanes")
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _implement(
    function: Any, result: Any, *parameters: Any
) -> Callable[[Callable[..., Any]], None]:
    def register(emit: Callable[..., Any]) -> None:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            if isinstance(signature.args[0], types.Array):
                # An array and an index become one address.
                data = context.make_array(signature.args[0])(context, builder, values[0]).data
                values = [
                    builder.bitcast(builder.gep(data, [values[1]]), _VECTOR.as_pointer()),
                    *values[2:],
                ]
            value = emit(builder, *values)
            return context.get_dummy_value() if result is types.none else value

        def signature(first: Any, second: Any = None, third: Any = None) -> Any:
            return result(
                first if isinstance(first, types.Array) else parameters[0], *parameters[1:]
            )

        type_callable(function)(lambda _: signature)
        lower_builtin(function, *parameters)(lower)

    return register


type_callable(lanes.part)(lambda _: lambda array, start, length: array(array, *[types.int64] * 2))
type_callable(lanes.rest)(lambda _: lambda array, start: array(array, types.int64))


@lower_builtin(lanes.part, types.Array, types.int64, types.int64)  # type: ignore[untyped-decorator]
@lower_builtin(lanes.rest, types.Array, types.int64)  # type: ignore[untyped-decorator]
def _part(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, start, *given = values
    view = context.make_array(signature.return_type)(context, builder, array)
    n_rows, *others = cgutils.unpack_tuple(builder, view.shape)
    length = given[0] if given else builder.sub(n_rows, start)
    view.data = builder.gep(view.data, [reduce(builder.mul, others, start)])
    view.nitems = reduce(builder.mul, others, length)
    view.shape = builder.insert_value(view.shape, length, 0)
    if context.enable_nrt:  # the view shares its array's memory
        context.nrt.incref(builder, signature.return_type, view._getvalue())
    return view._getvalue()


@_implement(lanes.load, _LANES, types.Array, types.int64)
def _load(builder: Any, address: Any) -> Any:
    return builder.load(address, align=8)


@_implement(lanes.store, types.none, types.Array, types.int64, _LANES)
def _store(builder: Any, address: Any, values: Any) -> None:
    builder.store(values, address, align=8)


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(
        first, first, ir.VectorType(_INDEX, lanes.WIDTH)([0] * lanes.WIDTH)
    )


_implement(lanes.splat, _LANES, types.float64)(_spread)


@_implement(lanes.plus_product, _LANES, _LANES, _LANES, _LANES)
def _plus_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return builder.fadd(total, builder.fmul(a, b))


@_implement(lanes.max_with_sum, _LANES, _LANES, _LANES, _LANES)
def _max_with_sum(builder: Any, total: Any, a: Any, b: Any) -> Any:
    term = builder.fadd(a, b)
    return builder.select(builder.fcmp_ordered(">", term, total), term, total)


@_implement(lanes.min_above, _LANES, _LANES, _LANES, _LANES)
def _min_above(builder: Any, least: Any, a: Any, level: Any) -> Any:
    candidate = builder.select(
        builder.fcmp_ordered(">", a, level), a, _VECTOR([math.inf] * lanes.WIDTH)
    )
    return builder.select(builder.fcmp_ordered("<", candidate, least), candidate, least)


@_implement(lanes.power_of_two, _LANES, _LANES)
def _power_of_two(builder: Any, exponents: Any) -> Any:
    biased = builder.fadd(exponents, _VECTOR([lanes.BIAS_IN_LOW_BITS] * lanes.WIDTH))
    return builder.bitcast(
        builder.shl(builder.bitcast(biased, _WORDS), _WORDS([52] * lanes.WIDTH)), _VECTOR
    )


@_implement(lanes.exponent_of, _LANES, _LANES)
def _exponent_of(builder: Any, values: Any) -> Any:
    biased = builder.lshr(builder.bitcast(values, _WORDS), _WORDS([52] * lanes.WIDTH))
    narrow = builder.trunc(biased, ir.VectorType(_INDEX, lanes.WIDTH))
    return builder.fsub(builder.sitofp(narrow, _VECTOR), _VECTOR([1023.0] * lanes.WIDTH))


@_implement(lanes.lane, types.float64, _LANES, types.int64)
def _lane(builder: Any, values: Any, position: Any) -> Any:
    return builder.extract_element(values, position)


@_implement(lanes.count_ones, types.int64, types.uint64)
def _count_ones(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


def _item_of(array: Any) -> Any:
    return _LANES if array.ndim == 2 else types.float64


def _widest(*kinds: Any) -> Any:
    return _LANES if _LANES in kinds else types.float64


def _as(kind: Any, builder: Any, value: Any) -> Any:
    """A float stands for itself in every lane."""
    return _spread(builder, value) if kind == _LANES and value.type != _VECTOR else value


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, values[0]).data
    item = context.get_value_type(_item_of(array))
    return builder.gep(builder.bitcast(data, item.as_pointer()), [values[1]])


type_callable(lanes.at)(lambda _: lambda array, position: _item_of(array)(array, types.int64))
type_callable(lanes.put)(
    lambda _: lambda array, position, values: types.none(array, types.int64, _item_of(array))
)
type_callable(lanes.same_in_all)(
    lambda _: lambda array, value: _item_of(array)(array, types.float64)
)
type_callable(lanes.if_above)(
    lambda _: lambda a, b, then, otherwise: _widest(a, b)(a, b, then, otherwise)
)


@lower_builtin(lanes.at, types.Array, types.int64)  # type: ignore[untyped-decorator]
def _at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_address(context, builder, signature, values), align=8)


@lower_builtin(lanes.put, types.Array, types.int64, types.Any)  # type: ignore[untyped-decorator]
def _put(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _address(context, builder, signature, values), align=8)
    return context.get_dummy_value()


@lower_builtin(lanes.same_in_all, types.Array, types.float64)  # type: ignore[untyped-decorator]
def _same_in_all(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _as(signature.return_type, builder, values[1])


@lower_builtin(lanes.if_above, *[types.Any] * 4)  # type: ignore[untyped-decorator]
def _if_above(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    a, b, then, otherwise = (_as(signature.return_type, builder, each) for each in values)
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


def _implement_operator(operation: Any, instruction: str) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*(_as(_LANES, builder, each) for each in values))

    type_callable(operation)(lambda _: lambda a, b: _LANES(a, b) if _LANES in (a, b) else None)
    for kinds in [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]:
        lower_builtin(operation, *kinds)(lower)


_implement_operator(operator.add, "fadd")
_implement_operator(operator.sub, "fsub")
_implement_operator(operator.mul, "fmul")
_implement_operator(operator.truediv, "fdiv")
