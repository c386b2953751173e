"""How Numba compiles the `Lanes` of `simd.py`: as LLVM's vectors, which LLVM fits to the processor at hand."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.extending import lower_builtin, models, register_model, type_callable

from butfor import simd

INTRINSICS = simd.load, simd.store, simd.zeros  # whose Python bodies are not compiled

_Emitter = Callable[[Any, Any, Any, Sequence[Any]], Any]  # takes Numba's context, builder, signature and arguments
_FLOAT = ir.FloatType()
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    """Numba's type for so many lanes."""

    def __init__(self, count: int) -> None:
        super().__init__(f"lanes{count}")
        self.count = count


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    """The statement that lanes are an LLVM vector."""

    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, ir.VectorType(_FLOAT, lanes.count))  # type: ignore[no-untyped-call]


def _implement(function: Any, typer: Callable[..., Any], emit: _Emitter, *signatures: Sequence[Any]) -> None:
    """Let loops call a function. `typer` gives the result's type, or None for arguments that are not meant."""
    type_callable(function)(lambda _: typer)
    for parameters in signatures:
        lower_builtin(function, *parameters)(emit)


def _lanes_of(count: Any) -> _LanesType | None:
    return _LanesType(count.literal_value) if isinstance(count, types.IntegerLiteral) else None


def _is_matrix(array: Any) -> bool:
    return isinstance(array, types.Array) and (array.dtype, array.ndim, array.layout) == (types.float32, 2, "C")


def _address(context: Any, builder: Any, signature: Any, arguments: Sequence[Any], count: int) -> Any:
    """Return the address of lanes in a matrix, given the matrix, a row and a column as the first three arguments."""
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    row, column = (context.cast(builder, arguments[n], signature.args[n], types.intp) for n in (1, 2))

    def address_of(offset: int) -> Any:
        place = [row, builder.add(column, column.type(offset))]
        return cgutils.get_item_pointer(
            context, builder, signature.args[0], matrix, place, boundscheck=context.enable_boundscheck
        )

    address_of(count - 1)  # which checks the last lane too, under NUMBA_BOUNDSCHECK
    return builder.bitcast(address_of(0), ir.VectorType(_FLOAT, count).as_pointer())


def _emit_load(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
    return builder.load(_address(context, builder, signature, arguments, signature.return_type.count), align=4)


def _emit_store(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
    builder.store(arguments[3], _address(context, builder, signature, arguments, signature.args[3].count), align=4)
    return context.get_dummy_value()


def _emit_zeros(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
    return ir.Constant(ir.VectorType(_FLOAT, signature.return_type.count), None)


def _emit_sqrt(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
    return _call_llvm(builder, "sqrt", arguments[0].type, arguments)


def _emit_sum(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
    return _call_llvm(builder, "vector.reduce.fadd", _FLOAT, [_FLOAT(0), *arguments])


def _call_llvm(builder: Any, name: str, result: Any, arguments: Sequence[Any]) -> Any:
    """Call one of LLVM's own functions, whose last argument is a vector."""
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    full_name = f"llvm.{name}.v{arguments[-1].type.count}f32"
    function = cgutils.get_or_insert_function(builder.module, function_type, full_name)
    return builder.call(function, arguments, fastmath=("reassoc",))


def _implement_pairwise(functions: Sequence[Any], combine: Callable[[Any, Any, Any], Any]) -> None:
    """Let loops call these functions on lanes, and either as many lanes or one number that stands for each."""

    def typer(first: Any, second: Any) -> Any:
        is_meant = isinstance(first, _LanesType) and (second == first or isinstance(second, types.Number))
        return first if is_meant else None

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
        first, second = arguments
        if isinstance(signature.args[1], types.Number):
            number = context.cast(builder, second, signature.args[1], types.float32)
            in_first_lane = builder.insert_element(first, number, _INDEX(0))
            second = builder.shuffle_vector(in_first_lane, first, ir.VectorType(_INDEX, first.type.count)(None))
        return combine(builder, first, second)

    for function in functions:
        _implement(function, typer, emit, (_LanesType, _LanesType), (_LanesType, types.Number))


_PLACE = types.Array, types.Integer, types.Integer

_implement(
    simd.load,
    lambda matrix, row, column, count: _lanes_of(count) if _is_matrix(matrix) else None,
    _emit_load,
    (*_PLACE, types.Integer),
)
_implement(
    simd.store,
    lambda matrix, row, column, lanes: types.none if _is_matrix(matrix) and matrix.mutable else None,
    _emit_store,
    (*_PLACE, _LanesType),
)
_implement(simd.zeros, _lanes_of, _emit_zeros, [types.Integer])
_implement(np.sqrt, lambda lanes: lanes if isinstance(lanes, _LanesType) else None, _emit_sqrt, [_LanesType])
_implement(np.sum, lambda lanes: types.float32 if isinstance(lanes, _LanesType) else None, _emit_sum, [_LanesType])
_implement_pairwise([operator.add, operator.iadd], ir.IRBuilder.fadd)
_implement_pairwise([operator.mul], ir.IRBuilder.fmul)
_implement_pairwise([operator.truediv], ir.IRBuilder.fdiv)
_implement_pairwise([np.maximum], lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_implement_pairwise([np.minimum], lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
