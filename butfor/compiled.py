"""Loops that Numba compiles to machine code, for the steps that NumPy would take in many small calls.

A request has about 200 candidates, and on so few NumPy spends longer getting started than working. So a step such as
describing the candidates is one loop:

    @compiled
    def _total(values: Float32Vector) -> float:
        ...

Its annotations say which types to compile it for, and its arguments are converted to them. An argument may be a number,
an array, or a `Record` of those. A loop may call plain functions and other loops, which are compiled with it. No index
is checked. `simd.py` has arithmetic on short rows.

Numba is loaded only when a loop is first needed, so a process whose models follow no histories never loads it.
"""

import dis
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, update_wrapper
from operator import attrgetter, call
from pickle import UnpicklingError
from typing import Annotated, Any, Generic, NamedTuple, ParamSpec, TypeVar, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class _Array(NamedTuple):
    """The type of a contiguous array that a loop takes."""

    element: str
    dimensions: int
    is_written: bool = False  # an array that is only read may be memory-mapped


BoolVector = Annotated[NDArray[Any], _Array("bool", 1)]
Int8Vector = Annotated[NDArray[Any], _Array("int8", 1)]
Int32Vector = Annotated[NDArray[Any], _Array("int32", 1)]
Int64Vector = Annotated[NDArray[Any], _Array("int64", 1)]
Float32Vector = Annotated[NDArray[Any], _Array("float32", 1)]
Float64Vector = Annotated[NDArray[Any], _Array("float64", 1)]
ByteMatrix = Annotated[NDArray[Any], _Array("uint8", 2)]
Int32Matrix = Annotated[NDArray[Any], _Array("int32", 2)]
Float32Matrix = Annotated[NDArray[Any], _Array("float32", 2)]
Float64Matrix = Annotated[NDArray[Any], _Array("float64", 2)]
Float32Cube = Annotated[NDArray[Any], _Array("float32", 3)]
Indices = Annotated[Sequence[int], _Array("int32", 1)]  # a list or a tuple, which the loop gets as an array
Int32VectorToFill = Annotated[NDArray[Any], _Array("int32", 1, is_written=True)]
Float32VectorToFill = Annotated[NDArray[Any], _Array("float32", 1, is_written=True)]
Float32MatrixToFill = Annotated[NDArray[Any], _Array("float32", 2, is_written=True)]

# Loops run without the GIL, and divide by zero as NumPy does. Sums may be taken in any order, which lets them use SIMD.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}

# What Numba raises if it finds no folder that it may write, if the disk is full, and if a cached file was cut short.
_CACHE_FAULTS = RuntimeError, OSError, EOFError, UnpicklingError

_LOOPS: list["Loop[Any, Any]"] = []


class _Parameter(NamedTuple):
    """Numba's type for a parameter of a loop, and the function that converts an argument to exactly that type."""

    numba_type: Any
    convert: Callable[[Any], Any]


@dataclass(frozen=True)
class _FieldNames:
    """What Numba needs of a named tuple's class, so that any record can be passed as a plain tuple."""

    _fields: tuple[str, ...]

    @property
    def __name__(self) -> str:
        return "_".join(self._fields)


class Record:
    """A base for a frozen dataclass that loops may take. They see those of its fields that have their types."""

    @cached_property
    def converted(self) -> tuple[Any, ...]:
        """Those fields, converted to their types."""
        kind: type = type(self)
        return tuple([field.convert(getattr(self, name)) for name, field in _fields_of(kind).items()])


class Loop(Generic[Parameters, Result]):
    """A function that is compiled when it is first called, or by `compile_loops`. It takes no keyword arguments."""

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        update_wrapper(self, function)
        self._function = function

    def __call__(self, *arguments: Parameters.args, **_: Parameters.kwargs) -> Result:
        """Convert the arguments, and run the machine code on them."""
        machine_code, converters = self.compiled
        result: Result = machine_code(*map(call, converters, arguments))
        return result

    @cached_property
    def compiled(self) -> tuple[Callable[..., Any], list[Callable[[Any], Any]]]:
        """The machine code, and a converter for each argument.

        The code is cached on disk, if it can be. The cache only saves time, so no fault of it is an error.
        """
        from numba import njit

        function = self._function
        hints = get_type_hints(function, include_extras=True)
        parameters = [_parameter(hints[name]) for name in inspect.signature(function).parameters]
        signature = tuple(parameter.numba_type for parameter in parameters)
        # Numba checks its cache only against the loop's own file, but the code also holds what that file imports.
        digest = xxh3_64_hexdigest(repr([signature, *_compiled_in(function)]).encode())
        function.__qualname__ = f"{function.__name__}_{digest}"
        try:
            machine_code = njit(cache=True, **_OPTIONS)(function).compile(signature)
        except _CACHE_FAULTS:
            machine_code = njit(**_OPTIONS)(function).compile(signature)
        return machine_code, [parameter.convert for parameter in parameters]


def compiled(function: Callable[Parameters, Result]) -> Loop[Parameters, Result]:
    """Decorate a function so that it runs as machine code."""
    loop = Loop(function)
    _LOOPS.append(loop)
    return loop


def compile_loops() -> None:
    """Compile all the loops that have been imported, or load them from the cache, so that no request waits for one."""
    for loop in _LOOPS:
        _ = loop.compiled


def put(row: NDArray[Any], first: int, values: tuple[Any, ...]) -> None:
    """Write numbers of one type into a row, from the place `first` on. This is for loops only."""
    for offset, value in enumerate(values):
        row[first + offset] = value


def _compiled_in(function: Callable[..., Any]) -> Iterator[object]:
    """Yield the constants that a function reads and the source of the functions that it calls, and so on down."""
    from butfor import simd_codegen

    names = {step.argval for step in dis.get_instructions(function) if step.opname == "LOAD_GLOBAL"}
    for name in sorted(names & function.__globals__.keys()):
        value = function.__globals__[name]
        if inspect.isfunction(value) and value in simd_codegen.INTRINSICS:
            yield _source_of(simd_codegen)
        elif inspect.isfunction(value) or isinstance(value, Loop):
            _let_loops_call(value)
            yield _source_of(inspect.unwrap(value))
            yield from _compiled_in(inspect.unwrap(value))
        elif not inspect.ismodule(value):
            yield value


_source_of = cache(inspect.getsource)


@cache
def _let_loops_call(function: Callable[..., Any]) -> None:
    """Let loops call a plain function, which is then inlined, or another loop."""
    from numba.extending import overload

    options: Any = {**_OPTIONS, "forceinline": not isinstance(function, Loop)}
    overload(function, jit_options=options, strict=False)(lambda *_: inspect.unwrap(function))


def _parameter(hint: Any) -> _Parameter:
    """Return how to pass an argument that has this annotation."""
    from numba import from_dtype, types

    if hint in (bool, int, float, np.float32):
        return _Parameter(from_dtype(np.dtype(hint)), hint)
    if array := _array_in(hint):
        element = from_dtype(np.dtype(array.element))
        return _Parameter(types.Array(element, array.dimensions, "C", readonly=not array.is_written), _converter(array))

    record, *_ = get_args(hint) or [hint]  # the rest of a union is what only another loop may pass
    fields = _fields_of(record)
    tuple_type: Any = types.NamedTuple
    numba_type = tuple_type([field.numba_type for field in fields.values()], _FieldNames(tuple(fields)))
    return _Parameter(numba_type, attrgetter("converted"))


@cache
def _fields_of(record: type) -> dict[str, _Parameter]:
    hints = get_type_hints(record, include_extras=True)
    return {name: _parameter(hint) for name, hint in hints.items() if _is_for_loops(hint)}


def _is_for_loops(hint: Any) -> bool:
    return hint in (int, float) or bool(_array_in(hint)) or (inspect.isclass(hint) and issubclass(hint, Record))


def _array_in(hint: Any) -> _Array | None:
    array: _Array | None = getattr(hint, "__metadata__", [None])[0]
    return array


def _converter(array: _Array) -> Callable[[Any], NDArray[Any]]:
    """Return a function that gives any array this type. It copies only if it must, and never one that is written."""
    element = np.dtype(array.element)
    dimensions = array.dimensions
    is_written = array.is_written

    def convert(argument: Any) -> NDArray[Any]:
        converted = np.asarray(argument, element, "C")
        if converted.ndim != dimensions or (is_written and not (converted is argument and converted.flags.writeable)):
            raise TypeError(f"a loop that takes {array} was given {argument!r}")
        return converted

    return convert
