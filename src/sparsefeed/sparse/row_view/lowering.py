"""`Examples` and `Example` inside a user's compiled function.

Either is a range of rows, the address of a directory of the batch's arrays, and one counted reference
that keeps the batch alive for as long as an example or a row's array is. Where none can outlive the call,
a loop leaves the reference empty, which costs nothing.
"""

import hashlib
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, imputils, types
from numba.extending import (
    NativeValue,
    box,
    intrinsic,
    lower_builtin,
    make_attribute_wrapper,
    models,
    overload,
    overload_method,
    register_model,
    unbox,
)

from sparsefeed.runtime.compile import Array
from sparsefeed.sparse.row_view import borrowing

NO_COLUMN = {
    kind: f"there is no {kind} column of that number; columns count from 0"
    for kind in ("dense", "sparse_float", "sparse_int")
}
_BAD_OFFSETS = "a sparse column's offsets fall, or pass its number of entries"

# The directory has a record of these fields for each array. Arrays are listed by role, then by column.
_ADDRESS, _STRIDE, _LENGTH, _KIND, _FIELDS = range(5)
_DENSE, _FLOAT_OFFSETS, _FLOAT_INDICES, _FLOAT_VALUES, _INT_OFFSETS, _INT_ITEMS = range(6)

# Part of each type's name, so that users' cached functions compile anew when this code changes.
_REVISION = hashlib.sha256(Path(__file__).read_bytes() + Path(borrowing.__file__).read_bytes()).hexdigest()[
    :8
]
_INLINED = {"jit_options": {"forceinline": True}}
_I64 = ir.IntType(64)

Layout = tuple[tuple[int, tuple[str, ...]], ...]  # for each role, how many arrays, and their distinct types


class Directory:
    """Where compiled code finds a batch's arrays, and the Numba types that describe them."""

    def __init__(self, dense: list[Array], floats: list[Any], ints: list[Any]) -> None:
        self.roles = [dense, *([column[part] for column in floats] for part in range(3))]
        self.roles += [offsets for offsets, _ in ints], _of_one_type([items for _, items in ints])
        layout = tuple(
            (len(role), tuple(sorted({array.dtype.name for array in role}))) for role in self.roles
        )
        records = [
            (array.ctypes.data, array.strides[0], len(array), kinds.index(array.dtype.name))
            for role, (_, kinds) in zip(self.roles, layout, strict=True)
            for array in role
        ]
        self.records = np.array(records, np.int64)
        self.address = self.records.ctypes.data
        self.examples_type, self.example_type = ExamplesType(layout), ExampleType(layout)


def _of_one_type(arrays: list[Array]) -> list[Array]:
    """`sparse_int` has one result type for all columns."""
    dtype = np.result_type(*{array.dtype for array in arrays} or [np.int64])
    if dtype.kind == "f":
        raise TypeError("compiled code cannot mix uint64 and signed sparse_int columns; convert with astype")
    return [np.ascontiguousarray(array, dtype) for array in arrays]


# Types


class _RowsType(types.Type):
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        super().__init__(f"{type(self).__name__}[{_REVISION}, {layout}]")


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


@register_model(ExampleType)
@register_model(ExamplesType)
class _RowsModel(models.StructModel):
    def __init__(self, manager: Any, kind: _RowsType) -> None:
        held = [("meminfo", types.MemInfoPointer(types.voidptr)), ("batch", types.pyobject)]
        numbers = [(name, types.int64) for name in ("directory", "start", "stop")]
        super().__init__(manager, kind, held + numbers)


@register_model(_IteratorType)
class _IteratorModel(models.StructModel):
    def __init__(self, manager: Any, kind: _IteratorType) -> None:
        super().__init__(
            manager, kind, [("examples", kind.examples), ("next", types.EphemeralPointer(types.int64))]
        )


make_attribute_wrapper(ExampleType, "start", "index")
make_attribute_wrapper(ExamplesType, "start", "_start")
make_attribute_wrapper(ExamplesType, "stop", "_stop")


@unbox(_RowsType)
def _unbox(kind: _RowsType, boxed: Any, c: Any) -> Any:
    rows, fields = c.context.make_helper(c.builder, kind), c.pyapi.call_method(boxed, "_unboxed")
    with cgutils.if_likely(c.builder, cgutils.is_not_null(c.builder, fields)):
        rows.batch, *numbers = (c.pyapi.tuple_getitem(fields, at) for at in range(4))
        rows.directory, rows.start, rows.stop = map(c.pyapi.long_as_longlong, numbers)
        rows.meminfo = c.pyapi.nrt_meminfo_new_from_pyobject(cgutils.voidptr_t(None), rows.batch)
        c.pyapi.decref(fields)
    return NativeValue(rows._getvalue(), is_error=cgutils.is_null(c.builder, fields))


@box(_RowsType)
def _box(kind: Any, value: Any, c: Any) -> Any:
    rows = c.context.make_helper(c.builder, kind, value)
    bounds = [c.pyapi.long_from_longlong(bound) for bound in (rows.start, rows.stop)]
    boxed = c.pyapi.call_method(rows.batch, kind.boxed_by, bounds)
    for bound in bounds:
        c.pyapi.decref(bound)
    c.context.nrt.decref(c.builder, kind, value)
    return boxed


# The loop


@lower_builtin("getiter", ExamplesType)
def _iterate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    iterator = context.make_helper(builder, signature.return_type)
    examples = context.make_helper(builder, signature.args[0], arguments[0])
    if borrowing.may_borrow(context.fndesc, _RowsType):
        examples.meminfo = examples.meminfo.type(None)
    iterator.examples, iterator.next = (
        examples._getvalue(),
        cgutils.alloca_once_value(builder, examples.start),
    )
    return imputils.impl_ret_borrowed(context, builder, signature.return_type, iterator._getvalue())


@lower_builtin("iternext", _IteratorType)
@imputils.iternext_impl(imputils.RefType.BORROWED)
def _advance(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    iterator = context.make_helper(builder, signature.args[0], arguments[0])
    example = context.make_helper(builder, signature.args[0].yield_type, iterator.examples)
    row = example.start = builder.load(iterator.next)
    result.set_valid(builder.icmp_signed("<", row, example.stop))
    result.yield_(example._getvalue())
    builder.store(builder.add(row, _I64(1)), iterator.next)


@overload(len, **_INLINED)
def _len(examples: Any) -> Any:
    def length(examples: Any) -> Any:
        return examples._stop - examples._start

    return length if isinstance(examples, ExamplesType) else None


@intrinsic
def _between(_: Any, examples: Any, start: Any, stop: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        rows = context.make_helper(builder, examples, arguments[0])
        rows.start, rows.stop = arguments[1:]
        return imputils.impl_ret_borrowed(context, builder, examples, rows._getvalue())

    return examples(examples, types.int64, types.int64), generate


@overload_method(ExamplesType, "split")
def _split(examples: Any, k: Any) -> Any:
    def split(examples: Any, k: Any) -> Any:
        if k < 1:
            raise ValueError("k must be at least 1")
        size, larger = divmod(len(examples), np.int64(k))
        bounds = [examples._start + size * part + min(part, larger) for part in range(np.int64(k) + 1)]
        return [_between(examples, bounds[part], bounds[part + 1]) for part in range(k)]

    return split if isinstance(k, types.Integer) else None


# Reading an example


class _Record:
    """Generates the code that reads one of a batch's arrays."""

    def __init__(
        self, context: Any, builder: Any, kind: ExampleType, example: Any, role: int, column: Any
    ) -> None:
        self.context, self.builder = context, builder
        self.example = context.make_helper(builder, kind, example)
        self.kinds = [numba.from_dtype(np.dtype(name)) for name in kind.layout[role][1] or ["int64"]]
        self.number = builder.add(column, _I64(sum(count for count, _ in kind.layout[:role])))

    def field(self, field: int) -> Any:
        builder = self.builder
        records = builder.inttoptr(self.example.directory, _I64.as_pointer())
        value = builder.load(
            builder.gep(records, [builder.add(builder.mul(self.number, _I64(_FIELDS)), _I64(field))])
        )
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so that it can leave the loop
        return value

    def item(self, at: Any, to: Any) -> Any:
        """Item `at` as the type `to`. Only floats are read from arrays with a stride."""
        context, builder = self.context, self.builder
        result = cgutils.alloca_once(builder, context.get_value_type(to))
        first = builder.inttoptr(self.field(_ADDRESS), cgutils.voidptr_t)
        for number, kind in enumerate(self.kinds):
            stored = context.get_data_type(kind)
            stride = self.field(_STRIDE) if to == types.float64 else _I64(context.get_abi_sizeof(stored))
            chosen = builder.icmp_signed("==", self.field(_KIND), _I64(number))
            with builder.if_then(chosen if len(self.kinds) > 1 else cgutils.true_bit):
                pointer = builder.bitcast(builder.gep(first, [builder.mul(at, stride)]), stored.as_pointer())
                builder.store(
                    context.cast(builder, context.unpack_value(builder, kind, pointer), kind, to), result
                )
        return builder.load(result)

    def entries(self, offsets: "_Record") -> tuple[Any, Any]:
        """Where the example's entries begin and end in this array. Anyone can change the offsets."""
        builder, row = self.builder, self.example.start
        begin, end = (offsets.item(at, types.int64) for at in (row, builder.add(row, _I64(1))))
        for low, high in (begin, end), (end, self.field(_LENGTH)):
            with cgutils.if_unlikely(builder, builder.icmp_unsigned(">", low, high)):
                self.context.call_conv.return_user_exc(builder, ValueError, (_BAD_OFFSETS,))
        return begin, end


@intrinsic
def _dense_value(_: Any, example: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        cells = _Record(context, builder, example, arguments[0], _DENSE, arguments[1])
        return cells.item(cells.example.start, types.float64)

    return types.float64(example, types.int64), generate


@intrinsic
def _float_value(_: Any, example: Any, column: Any, dimension: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        offsets, indices, values = (
            _Record(context, builder, example, arguments[0], role, arguments[1])
            for role in (_FLOAT_OFFSETS, _FLOAT_INDICES, _FLOAT_VALUES)
        )
        result = cgutils.alloca_once_value(builder, context.make_optional_none(builder, types.float64))
        begin, end = indices.entries(offsets)
        with (
            cgutils.for_range(builder, end, start=begin) as loop,
            builder.if_then(builder.icmp_signed("==", indices.item(loop.index, types.int64), arguments[2])),
        ):
            value = values.item(loop.index, types.float64)
            builder.store(context.make_optional_value(builder, types.float64, value), result)
            loop.do_break()
        return builder.load(result)

    return types.Optional(types.float64)(example, types.int64, types.int64), generate


@intrinsic
def _int_items(_: Any, example: Any, column: Any) -> Any:
    (name,) = example.layout[_INT_ITEMS][1] or ["int64"]
    result = types.Array(numba.from_dtype(np.dtype(name)), 1, "C", readonly=True)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        offsets, items = (
            _Record(context, builder, example, arguments[0], role, arguments[1])
            for role in (_INT_OFFSETS, _INT_ITEMS)
        )
        begin, end = items.entries(offsets)
        array, size = context.make_array(result)(context, builder), _I64(np.dtype(name).itemsize)
        data = builder.gep(builder.inttoptr(items.field(_ADDRESS), array.data.type), [begin])
        shape, meminfo = [builder.sub(end, begin)], items.example.meminfo
        context.populate_array(array, data=data, shape=shape, strides=[size], itemsize=size, meminfo=meminfo)
        return imputils.impl_ret_borrowed(context, builder, result, array._getvalue())

    return result(example, types.int64), generate


@overload_method(ExampleType, "dense", **_INLINED)
def _dense(example: Any, column: Any) -> Any:
    count, message = example.layout[_DENSE][0], NO_COLUMN["dense"]

    def dense(example: Any, column: Any) -> Any:
        if not 0 <= column < count:
            raise IndexError(message)
        return _dense_value(example, column)

    return dense if isinstance(column, types.Integer) else None


@overload_method(ExampleType, "sparse_float", **_INLINED)
def _sparse_float(example: Any, column: Any, dimension: Any = 0) -> Any:
    count, message = example.layout[_FLOAT_VALUES][0], NO_COLUMN["sparse_float"]

    def sparse_float(example: Any, column: Any, dimension: Any = 0) -> Any:
        if not 0 <= column < count:
            raise IndexError(message)
        return _float_value(example, column, dimension)

    return (
        sparse_float if isinstance(column, types.Integer) and not isinstance(dimension, types.Float) else None
    )


@overload_method(ExampleType, "sparse_int", **_INLINED)
def _sparse_int(example: Any, column: Any) -> Any:
    count, message = example.layout[_INT_ITEMS][0], NO_COLUMN["sparse_int"]

    def sparse_int(example: Any, column: Any) -> Any:
        if not 0 <= column < count:
            raise IndexError(message)
        return _int_items(example, column)

    return sparse_int if isinstance(column, types.Integer) else None
