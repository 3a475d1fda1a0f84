"""The vector as a Numba type: its operators, and the means to define operations in LLVM IR."""

import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

I32, I64 = ir.IntType(32), ir.IntType(64)

NumbaObject = Any  # a context, a signature or a struct, for which Numba has no public class
Operation = Callable[..., Any]  # which only compiled code can call


class VectorType(types.Type):
    def __init__(self, lane: types.Type, count: int) -> None:
        self.lane, self.count = lane, count
        super().__init__(f"{lane}x{count}")

    @property
    def llvm(self) -> ir.VectorType:
        if isinstance(self.lane, types.Float):
            return ir.VectorType(ir.FloatType() if self.lane.bitwidth == 32 else ir.DoubleType(), self.count)
        return ir.VectorType(ir.IntType(getattr(self.lane, "bitwidth", 1)), self.count)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


def operation(result_type: Callable[..., types.Type | None]) -> Callable[[Operation], Operation]:
    """Define an operation from its result's type and a function `emit(code, *arguments)`."""

    def define(emit: Operation) -> Operation:
        def typer(_: object, *arguments: types.Type) -> object:
            result = result_type(*arguments)

            def generate(context: NumbaObject, builder: ir.IRBuilder, _: object, packed: list) -> ir.Value:
                values = cgutils.unpack_tuple(builder, packed[0])
                return emit(Code(context, builder, result), *map(Value, arguments, values))

            return None if result is None else (result(types.StarArgTuple.from_types(arguments)), generate)

        typer.__name__, typer.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(prefer_literal=True)(typer)

    return define


def finished(struct: NumbaObject) -> ir.Value:
    """The value of a struct whose fields have been set."""
    return struct._getvalue()


class Value(NamedTuple):
    """An argument of an operation: its Numba type, and its value in the IR."""

    type: types.Type
    ir: ir.Value


class Code(NamedTuple):
    """The function being generated, at an operation that gives a `result` of some type."""

    context: NumbaObject
    builder: ir.IRBuilder
    result: types.Type

    def fields(self, struct: Value) -> NumbaObject:
        return self.context.make_helper(self.builder, struct.type, struct.ir)

    def scalar(self, value: Value, to: types.Type = types.int64) -> ir.Value:
        return self.context.cast(self.builder, value.ir, value.type, to)

    def lanes(self, value: Value, to: VectorType) -> ir.Value:
        """A scalar in every lane, or a vector with each lane converted as by a C cast."""
        builder = self.builder
        if not isinstance(value.type, VectorType):
            one = builder.insert_element(to.llvm(None), self.scalar(value, to.lane), I32(0))
            return self.pick([0] * to.count, one, one)
        old, new = value.type.lane, to.lane
        grows = getattr(old, "bitwidth", 1) < getattr(new, "bitwidth", 1)
        if value.type.llvm == to.llvm:
            return value.ir
        if isinstance(old, types.Float) and isinstance(new, types.Float):
            cast = builder.fpext if grows else builder.fptrunc
        elif isinstance(old, types.Float):
            cast = builder.fptosi if new.signed else builder.fptoui
        elif isinstance(new, types.Float):
            cast = builder.sitofp if old.signed else builder.uitofp
        elif grows:  # true becomes all ones, which makes it a mask
            cast = builder.sext if getattr(old, "signed", True) else builder.zext
        else:
            cast = builder.trunc
        return cast(value.ir, to.llvm)

    def pick(self, lanes: Iterable[int], low: ir.Value, high: ir.Value) -> ir.Value:
        """These lanes of two vectors that lie end to end."""
        order = list(lanes)
        return self.builder.shuffle_vector(low, high, ir.VectorType(I32, len(order))(order))

    def vector_of(self, items: Iterable[ir.Value]) -> ir.Value:
        """The result, from an item for each lane."""
        vector = self.result.llvm(None)
        for lane, item in enumerate(items):
            vector = self.builder.insert_element(vector, item, I32(lane))
        return vector

    def call(self, name: str, *values: ir.Value) -> ir.Value:
        """An LLVM intrinsic whose result has the type of its first argument."""
        kind = values[0].type
        lane = getattr(kind, "element", kind)
        suffix = f"v{kind.count}{lane.intrinsic_name}" if lane is not kind else lane.intrinsic_name
        signature = ir.FunctionType(kind, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}.{suffix}")
        return self.builder.call(function, values)

    def pointer(self, array: Value, at: ir.Value, kind: ir.Type, items: int) -> ir.Value:
        """The address of `items` items from `array[at]` on. `NUMBA_BOUNDSCHECK=1` checks it."""
        fields = self.fields(array)
        if self.context.enable_boundscheck:
            for index in at, self.builder.add(at, I64(items - 1)):
                cgutils.do_boundscheck(self.context, self.builder, index, fields.nitems)
        return self.builder.bitcast(self.builder.gep(fields.data, [at]), kind.as_pointer())

    def read(self, array: Value, at: ir.Value, kind: ir.Type, items: int) -> ir.Value:
        return self.builder.load(self.pointer(array, at, kind, items), align=1)

    def array(self, data: ir.Value, size: ir.Value, owner: ir.Value | None = None) -> ir.Value:
        """The result, an array over this memory."""
        context = self.context
        array = context.make_array(self.result)(context, self.builder)
        step = I64(self.result.dtype.bitwidth // 8)
        context.populate_array(array, data=data, shape=[size], strides=[step], itemsize=step, meminfo=owner)
        return finished(array)

    def window(self, array: Value, at: Value, count: int) -> ir.Value:
        """The address of `array[at : at + count]` or, at the end, of a copy padded with the last item."""
        builder = self.builder
        first = self.scalar(at)
        kind = VectorType(array.type.dtype, count).llvm
        left = builder.sub(self.fields(array).nitems, first)
        address = cgutils.alloca_once(builder, kind.element.as_pointer())
        with builder.if_else(builder.icmp_signed(">=", left, I64(count)), likely=True) as (inside, at_end):
            with inside:
                builder.store(self.pointer(array, first, kind.element, count), address)
            with at_end:
                copy = builder.bitcast(cgutils.alloca_once(builder, kind), kind.element.as_pointer())
                items = self.pointer(array, first, kind.element, 1)
                builder.call(_padder(builder.module, kind), [items, left, copy])
                builder.store(copy, address)
        return builder.load(address)

    def gather(self, array: Value, positions: list[ir.Value]) -> ir.Value:
        """By single loads, which beat gather instructions on most processors."""
        items = self.result.lane.bitwidth // array.type.dtype.bitwidth
        return self.vector_of(self.read(array, at, self.result.llvm.element, items) for at in positions)


def _padder(module: ir.Module, kind: ir.VectorType) -> ir.Function:
    """`pad(items, count, lanes)`. It is a function of its own, or LLVM moves its work into the hot loop."""
    address = kind.element.as_pointer()
    name = f"sparsefeed.pad.{kind.count}.{kind.element.intrinsic_name}"
    signature = ir.FunctionType(ir.VoidType(), [address, I64, address])
    pad = cgutils.get_or_insert_function(module, signature, name)
    if pad.is_declaration:
        pad.linkage = "internal"
        pad.attributes.add("cold")
        pad.attributes.add("noinline")
        builder = ir.IRBuilder(pad.append_basic_block())
        (items, count, lanes) = pad.args
        with cgutils.for_range(builder, I64(kind.count)) as loop:
            inside = builder.icmp_signed("<", loop.index, count)
            item = builder.gep(items, [builder.select(inside, loop.index, builder.sub(count, I64(1)))])
            builder.store(builder.load(item, align=1), builder.gep(lanes, [loop.index]))
        builder.ret_void()
    return pad


# Operators. As in C, a shift by the lane's width or more is undefined.

_ARITHMETIC = {  # the builder's method for unsigned, signed and float lanes
    "add": ("add", "add", "fadd"),
    "sub": ("sub", "sub", "fsub"),
    "mul": ("mul", "mul", "fmul"),
    "truediv": ("", "", "fdiv"),
    "and": ("and_", "and_", ""),
    "or": ("or_", "or_", ""),
    "xor": ("xor", "xor", ""),
    "lshift": ("shl", "shl", ""),
    "rshift": ("lshr", "ashr", ""),
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def first_vector(*operands: types.Type) -> VectorType | None:
    return next((operand for operand in operands if isinstance(operand, VectorType)), None)


def _define_operator(name: str, unsigned: str, signed: str, floating: str, *symbol: str) -> None:
    """The operands take the type of the first vector among them. Only a comparison has a `symbol`."""

    def typer(a: types.Type, b: types.Type) -> VectorType | None:
        vector = first_vector(a, b)
        return VectorType(types.boolean, vector.count) if vector and symbol else vector

    def generate(context: object, builder: ir.IRBuilder, signature: NumbaObject, values: list) -> ir.Value:
        code = Code(context, builder, signature.return_type)
        vector = next(kind for kind in signature.args if isinstance(kind, VectorType))
        for_integers = signed if getattr(vector.lane, "signed", False) else unsigned
        method = floating if isinstance(vector.lane, types.Float) else for_integers
        operands = [code.lanes(value, vector) for value in map(Value, signature.args, values)]
        return getattr(builder, method)(*symbol, *operands)

    function = getattr(operator, f"__{name}__")
    type_callable(function)(lambda _: typer)
    for operands in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *operands)(generate)


for _name, _methods in _ARITHMETIC.items():
    _define_operator(_name, *_methods)
    _define_operator(f"i{_name}", *_methods)
for _name, _symbol in _COMPARISONS.items():
    _floating = "fcmp_unordered" if _name == "ne" else "fcmp_ordered"  # NaN differs from all
    _define_operator(_name, "icmp_unsigned", "icmp_signed", _floating, _symbol)

type_callable(operator.invert)(lambda _: lambda vector: vector if isinstance(vector, VectorType) else None)
lower_builtin(operator.invert, VectorType)(lambda _, builder, __, values: builder.not_(values[0]))
