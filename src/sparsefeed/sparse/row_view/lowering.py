"""`Examples` and `Example` inside a user's compiled function.

Either is a range of rows, the address of a directory of the batch's arrays, and one counted reference
that keeps the batch alive for as long as an example or a row's array is. Where none can outlive the call,
a loop leaves the reference empty, which costs nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, imputils

from sparsefeed.errors import BadType
from sparsefeed.runtime.compile import Array, source_digest
from sparsefeed.runtime.simd_type import I64, Code, NumbaObject, Value, finished, operation
from sparsefeed.sparse.row_view import borrowing

_BAD_OFFSETS = "a sparse column's offsets fall, or pass its number of entries"

# The directory has a record of these fields for each array. Arrays are listed by role, then by column.
_ADDRESS, _STRIDE, _LENGTH, _KIND, _FIELDS = range(5)
_DENSE, _FLOAT_OFFSETS, _FLOAT_INDICES, _FLOAT_VALUES, _INT_OFFSETS, _INT_ITEMS = range(6)
_ARGUMENT_OF = ["dense", *3 * ["sparse_float"], *2 * ["sparse_int"]]  # each role
NO_COLUMN = {kind: f"there is no {kind} column of that number; columns count from 0" for kind in _ARGUMENT_OF}

# Part of each type's name, so that users' cached functions compile anew when this code changes.
_REVISION = source_digest("runtime", "sparse/row_view")
_INLINED = {"jit_options": {"forceinline": True}, "strict": False}


class _Role(NamedTuple):
    arrays: int
    dtypes: tuple[str, ...]  # the distinct ones


class Directory:
    """Where compiled code finds a batch's arrays, and the Numba types that describe them."""

    def __init__(self, dense: list[Array], floats: list[tuple], ints: list[tuple]) -> None:
        self.roles = [dense, *([column[part] for column in floats] for part in range(3))]
        self.roles += [offsets for offsets, _ in ints], _of_one_type([items for _, items in ints])
        layout, records = [], []
        for arrays in self.roles:
            dtypes = tuple(sorted({array.dtype.name for array in arrays} or ["int64"]))
            layout.append(_Role(len(arrays), dtypes))
            records += [(a.ctypes.data, a.strides[0], len(a), dtypes.index(a.dtype.name)) for a in arrays]
        self.records = np.array(records, np.int64)
        self.address = self.records.ctypes.data
        self.examples_type, self.example_type = ExamplesType(layout), ExampleType(layout)


def _of_one_type(arrays: list[Array]) -> list[Array]:
    """`sparse_int` has one result type for all columns."""
    dtype = np.result_type(*{array.dtype for array in arrays} or [np.int64])
    if dtype.kind == "f":
        raise BadType("compiled code cannot mix uint64 and signed sparse_int columns; convert with astype")
    return [np.ascontiguousarray(array, dtype) for array in arrays]


# Types


class _RowsType(types.Type):
    def __init__(self, layout: list[_Role]) -> None:
        self.layout = layout
        super().__init__(f"{type(self).__name__}[{_REVISION}, {list(map(tuple, layout))}]")


class ExampleType(_RowsType):
    boxed_by = "example"


class ExamplesType(_RowsType, types.IterableType):
    boxed_by = "examples"

    @property
    def iterator_type(self) -> "_IteratorType":
        return _IteratorType(self)


class _IteratorType(types.SimpleIteratorType):
    def __init__(self, examples: ExamplesType) -> None:
        self.examples = examples
        super().__init__(f"iter({examples})", ExampleType(examples.layout))


@extending.register_model(ExampleType)
@extending.register_model(ExamplesType)
class _RowsModel(extending.models.StructModel):
    def __init__(self, manager: object, kind: _RowsType) -> None:
        held = [("meminfo", types.MemInfoPointer(types.voidptr)), ("batch", types.pyobject)]
        numbers = [(name, types.int64) for name in ("directory", "start", "stop")]
        super().__init__(manager, kind, held + numbers)


@extending.register_model(_IteratorType)
class _IteratorModel(extending.models.StructModel):
    def __init__(self, manager: object, kind: _IteratorType) -> None:
        members = [("examples", kind.examples), ("next", types.EphemeralPointer(types.int64))]
        super().__init__(manager, kind, members)


extending.make_attribute_wrapper(ExampleType, "start", "index")
extending.make_attribute_wrapper(ExamplesType, "start", "_start")
extending.make_attribute_wrapper(ExamplesType, "stop", "_stop")


@extending.unbox(_RowsType)
def _unbox(kind: _RowsType, boxed: ir.Value, c: NumbaObject) -> extending.NativeValue:
    rows = c.context.make_helper(c.builder, kind)
    fields = c.pyapi.call_method(boxed, "_unboxed")
    with cgutils.if_likely(c.builder, cgutils.is_not_null(c.builder, fields)):
        rows.batch, *numbers = (c.pyapi.tuple_getitem(fields, at) for at in range(4))
        rows.directory, rows.start, rows.stop = map(c.pyapi.long_as_longlong, numbers)
        rows.meminfo = c.pyapi.nrt_meminfo_new_from_pyobject(cgutils.voidptr_t(None), rows.batch)
        c.pyapi.decref(fields)
    return extending.NativeValue(finished(rows), is_error=cgutils.is_null(c.builder, fields))


@extending.box(_RowsType)
def _box(kind: ExampleType | ExamplesType, value: ir.Value, c: NumbaObject) -> ir.Value:
    rows = c.context.make_helper(c.builder, kind, value)
    bounds = [c.pyapi.long_from_longlong(bound) for bound in (rows.start, rows.stop)]
    boxed = c.pyapi.call_method(rows.batch, kind.boxed_by, bounds)
    for bound in bounds:
        c.pyapi.decref(bound)
    c.context.nrt.decref(c.builder, kind, value)
    return boxed


def _counted(code: Code, value: ir.Value) -> ir.Value:
    """The result, with a reference of its own to the batch."""
    return imputils.impl_ret_borrowed(code.context, code.builder, code.result, value)


# The loop


@extending.lower_builtin("getiter", ExamplesType)
def _iterate(context: NumbaObject, builder: ir.IRBuilder, call: NumbaObject, arguments: list) -> ir.Value:
    iterator = context.make_helper(builder, call.return_type)
    examples = context.make_helper(builder, call.args[0], arguments[0])
    if borrowing.may_borrow(context.fndesc, _RowsType):
        examples.meminfo = examples.meminfo.type(None)
    iterator.examples = finished(examples)
    iterator.next = cgutils.alloca_once_value(builder, examples.start)
    return _counted(Code(context, builder, call.return_type), finished(iterator))


@extending.lower_builtin("iternext", _IteratorType)
@imputils.iternext_impl(imputils.RefType.BORROWED)
def _advance(
    context: NumbaObject, builder: ir.IRBuilder, call: NumbaObject, arguments: list, result: NumbaObject
) -> None:
    iterator = context.make_helper(builder, call.args[0], arguments[0])
    example = context.make_helper(builder, call.args[0].yield_type, iterator.examples)
    row = example.start = builder.load(iterator.next)
    result.set_valid(builder.icmp_signed("<", row, example.stop))
    result.yield_(finished(example))
    builder.store(builder.add(row, I64(1)), iterator.next)


@extending.overload(len, **_INLINED)
def _len(examples: types.Type) -> Callable | None:
    return (lambda examples: examples._stop - examples._start) if isinstance(examples, ExamplesType) else None


@operation(lambda examples, start, stop: examples)
def _between(code: Code, examples: Value, start: Value, stop: Value) -> ir.Value:
    rows = code.fields(examples)
    rows.start, rows.stop = code.scalar(start), code.scalar(stop)
    return _counted(code, finished(rows))


@extending.overload_method(ExamplesType, "split", strict=False)
def _split(examples: ExamplesType, k: types.Type) -> Callable | None:
    def split(examples: NumbaObject, k: int) -> list:
        if k < 1:
            raise ValueError("k must be at least 1")
        size, larger = divmod(len(examples), np.int64(k))
        bounds = [examples._start + size * block + min(block, larger) for block in range(np.int64(k) + 1)]
        return [_between(examples, bounds[block], bounds[block + 1]) for block in range(k)]

    return split if isinstance(k, types.Integer) else None


# Reading an example


class _Record:
    """Generates the code that reads one of a batch's arrays."""

    def __init__(self, code: Code, example: Value, role: int, column: Value) -> None:
        self.context, self.builder = code.context, code.builder
        self.example = code.fields(example)
        layout = example.type.layout
        self.kinds = [numba.from_dtype(np.dtype(name)) for name in layout[role].dtypes]
        number = code.scalar(column)
        self._refuse_if(number, ">=", I64(layout[role].arrays), IndexError(NO_COLUMN[_ARGUMENT_OF[role]]))
        self.number = self.builder.add(number, I64(sum(earlier.arrays for earlier in layout[:role])))

    def _refuse_if(self, a: ir.Value, comparison: str, b: ir.Value, error: Exception) -> None:
        with cgutils.if_unlikely(self.builder, self.builder.icmp_unsigned(comparison, a, b)):
            self.context.call_conv.return_user_exc(self.builder, type(error), error.args)

    def field(self, field: int) -> ir.Value:
        builder = self.builder
        records = builder.inttoptr(self.example.directory, I64.as_pointer())
        place = builder.add(builder.mul(self.number, I64(_FIELDS)), I64(field))
        value = builder.load(builder.gep(records, [place]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so that it can leave the loop
        return value

    def item(self, at: ir.Value, to: types.Type) -> ir.Value:
        """Item `at` as the type `to`. Only floats are read from arrays with a stride."""
        context, builder = self.context, self.builder
        result = cgutils.alloca_once(builder, context.get_value_type(to))
        first = builder.inttoptr(self.field(_ADDRESS), cgutils.voidptr_t)
        for number, kind in enumerate(self.kinds):
            stored = context.get_data_type(kind)
            stride = self.field(_STRIDE) if to == types.float64 else I64(context.get_abi_sizeof(stored))
            chosen = builder.icmp_signed("==", self.field(_KIND), I64(number))
            with builder.if_then(chosen if len(self.kinds) > 1 else cgutils.true_bit):
                pointer = builder.bitcast(builder.gep(first, [builder.mul(at, stride)]), stored.as_pointer())
                item = context.unpack_value(builder, kind, pointer)
                builder.store(context.cast(builder, item, kind, to), result)
        return builder.load(result)

    def entries(self, offsets: "_Record") -> tuple[ir.Value, ir.Value]:
        """Where the example's entries begin and end in this array. Anyone can change the offsets."""
        begin = offsets.item(self.example.start, types.int64)
        end = offsets.item(self.builder.add(self.example.start, I64(1)), types.int64)
        self._refuse_if(begin, ">", end, ValueError(_BAD_OFFSETS))
        self._refuse_if(end, ">", self.field(_LENGTH), ValueError(_BAD_OFFSETS))
        return begin, end


@operation(lambda example, column: types.float64)
def _dense_value(code: Code, example: Value, column: Value) -> ir.Value:
    cells = _Record(code, example, _DENSE, column)
    return cells.item(cells.example.start, types.float64)


@operation(lambda example, column, dimension: types.Optional(types.float64))
def _float_value(code: Code, example: Value, column: Value, dimension: Value) -> ir.Value:
    context, builder = code.context, code.builder
    roles = _FLOAT_OFFSETS, _FLOAT_INDICES, _FLOAT_VALUES
    offsets, indices, values = (_Record(code, example, role, column) for role in roles)
    result = cgutils.alloca_once_value(builder, context.make_optional_none(builder, types.float64))
    begin, end = indices.entries(offsets)
    with cgutils.for_range(builder, end, start=begin) as loop:
        index = indices.item(loop.index, types.int64)
        with builder.if_then(builder.icmp_signed("==", index, code.scalar(dimension))):
            value = values.item(loop.index, types.float64)
            builder.store(context.make_optional_value(builder, types.float64, value), result)
            loop.do_break()
    return builder.load(result)


def _row_type(example: ExampleType, _column: types.Type) -> types.Array:
    (name,) = example.layout[_INT_ITEMS].dtypes
    return types.Array(numba.from_dtype(np.dtype(name)), 1, "C", readonly=True)


@operation(_row_type)
def _int_items(code: Code, example: Value, column: Value) -> ir.Value:
    builder = code.builder
    offsets, items = (_Record(code, example, role, column) for role in (_INT_OFFSETS, _INT_ITEMS))
    begin, end = items.entries(offsets)
    first = builder.inttoptr(items.field(_ADDRESS), ir.IntType(code.result.dtype.bitwidth).as_pointer())
    row = code.array(builder.gep(first, [begin]), builder.sub(end, begin), items.example.meminfo)
    return _counted(code, row)


@extending.overload_method(ExampleType, "dense", **_INLINED)
def _dense(example: ExampleType, column: types.Type) -> Callable | None:
    fits = isinstance(column, types.Integer)
    return (lambda example, column: _dense_value(example, column)) if fits else None


@extending.overload_method(ExampleType, "sparse_float", **_INLINED)
def _sparse_float(example: ExampleType, column: types.Type, dimension: types.Type = 0) -> Callable | None:
    fits = isinstance(column, types.Integer) and not isinstance(dimension, types.Float)
    return (lambda example, column, dimension=0: _float_value(example, column, dimension)) if fits else None


@extending.overload_method(ExampleType, "sparse_int", **_INLINED)
def _sparse_int(example: ExampleType, column: types.Type) -> Callable | None:
    fits = isinstance(column, types.Integer)
    return (lambda example, column: _int_items(example, column)) if fits else None
