"""The vector as a Numba type: its operators, and the means to define the operations in `vectors`."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

I32, I64 = ir.IntType(32), ir.IntType(64)


class VectorType(types.Type):
    def __init__(self, lane: Any, count: int) -> None:
        self.lane, self.count = lane, count
        super().__init__(f"{lane}x{count}")

    @property
    def llvm(self) -> Any:
        if isinstance(self.lane, types.Float):
            return ir.VectorType(ir.FloatType() if self.lane.bitwidth == 32 else ir.DoubleType(), self.count)
        return ir.VectorType(ir.IntType(getattr(self.lane, "bitwidth", 1)), self.count)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


def operation(result_type: Callable[..., Any]) -> Callable[[Any], Any]:
    """Define an operation from its result's type and a function `emit(code, *arguments)`."""

    def define(emit: Any) -> Callable[..., Any]:
        def typer(_: Any, *arguments: Any) -> Any:
            result = result_type(*arguments)
            if result is None:
                return None

            def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
                values = cgutils.unpack_tuple(builder, packed[0])
                return emit(Code(context, builder, result), *map(Value, arguments, values))

            return result(types.StarArgTuple.from_types(arguments)), generate

        typer.__name__, typer.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(prefer_literal=True)(typer)

    return define


class Value:
    """An argument of an operation: its Numba type, and its value in the IR."""

    def __init__(self, type: Any, ir: Any) -> None:
        self.type, self.ir = type, ir


class Code:
    """The function being generated, at an operation that gives a `result` of some type."""

    def __init__(self, context: Any, builder: Any, result: Any) -> None:
        self.context, self.builder, self.result = context, builder, result

    def scalar(self, value: Value, to: Any = types.int64) -> Any:
        return self.context.cast(self.builder, value.ir, value.type, to)

    def lanes(self, value: Value, to: VectorType) -> Any:
        """A scalar in every lane, or a vector with each lane converted as by a C cast."""
        builder = self.builder
        if not isinstance(value.type, VectorType):
            one = builder.insert_element(to.llvm(None), self.scalar(value, to.lane), I32(0))
            return builder.shuffle_vector(one, one, ir.VectorType(I32, to.count)(None))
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
        else:  # true becomes all ones, which makes it a mask
            cast = builder.trunc if not grows else builder.sext if getattr(old, "signed", 1) else builder.zext
        return cast(value.ir, to.llvm)

    def call(self, name: str, *values: Any) -> Any:
        """An LLVM intrinsic whose result has the type of its first argument."""
        kind = values[0].type
        lane = getattr(kind, "element", kind)
        suffix = f"v{kind.count}{lane.intrinsic_name}" if lane is not kind else lane.intrinsic_name
        signature = ir.FunctionType(kind, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}.{suffix}")
        return self.builder.call(function, values)

    def pointer(self, array: Value, at: Any, kind: Any, items: int) -> Any:
        """The address of `items` items from `array[at]` on. `NUMBA_BOUNDSCHECK=1` checks it."""
        builder = self.builder
        struct = self.context.make_array(array.type)(self.context, builder, array.ir)
        if self.context.enable_boundscheck:
            for index in at, builder.add(at, I64(items - 1)):
                cgutils.do_boundscheck(self.context, builder, index, struct.nitems)
        return builder.bitcast(builder.gep(struct.data, [at]), kind.as_pointer())

    def array(self, data: Any, size: Any) -> Any:
        """The result, an array, over memory that it does not own."""
        array = self.context.make_array(self.result)(self.context, self.builder)
        step = self.result.dtype.bitwidth // 8
        self.context.populate_array(
            array, data=data, shape=[size], strides=[I64(step)], itemsize=step, meminfo=None
        )
        return array._getvalue()

    def items_from(self, array: Value, at: Any) -> Any:
        return self.builder.sub(
            self.context.make_array(array.type)(self.context, self.builder, array.ir).nitems, at
        )

    def window(self, array: Value, at: Value, count: int) -> Any:
        """The address of `array[at : at + count]` or, at the end, of a copy padded with the last item."""
        builder, first, kind = self.builder, self.scalar(at), VectorType(array.type.dtype, count).llvm
        left = self.items_from(array, first)
        address = cgutils.alloca_once(builder, kind.element.as_pointer())
        with builder.if_else(builder.icmp_signed(">=", left, I64(count)), likely=True) as (whole, part):
            with whole:
                builder.store(self.pointer(array, first, kind.element, count), address)
            with part:
                copy = self.spill(kind)[1]
                builder.call(
                    _padder(builder.module, kind), [self.pointer(array, first, kind.element, 1), left, copy]
                )
                builder.store(copy, address)
        return builder.load(address)

    def gather(self, array: Value, positions: list[Any]) -> Any:
        """By single loads, which beat gather instructions on most processors."""
        builder, kind = self.builder, self.result.llvm
        result, items = kind(None), self.result.lane.bitwidth // array.type.dtype.bitwidth
        for lane, at in enumerate(positions):
            item = builder.load(self.pointer(array, at, kind.element, items), align=1)
            result = builder.insert_element(result, item, I32(lane))
        return result

    def spill(self, kind: Any) -> tuple[Any, Any]:
        """Stack space for a vector, as pointers to the whole and to its first lane."""
        whole = cgutils.alloca_once(self.builder, kind)
        return whole, self.builder.bitcast(whole, kind.element.as_pointer())


def _padder(module: Any, kind: Any) -> Any:
    """`pad(items, count, lanes)`. It is a function of its own, or LLVM moves its work into the hot loop."""
    address = kind.element.as_pointer()
    name = f"sparsefeed.pad.{kind.count}.{kind.element.intrinsic_name}"
    pad = cgutils.get_or_insert_function(
        module, ir.FunctionType(ir.VoidType(), [address, I64, address]), name
    )
    if pad.is_declaration:
        pad.linkage = "internal"
        pad.attributes.add("cold")
        pad.attributes.add("noinline")
        builder, (items, count, lanes) = ir.IRBuilder(pad.append_basic_block()), pad.args
        with cgutils.for_range(builder, I64(kind.count)) as loop:
            inside = builder.icmp_signed("<", loop.index, count)
            item = builder.gep(items, [builder.select(inside, loop.index, builder.sub(count, I64(1)))])
            builder.store(builder.load(item, align=1), builder.gep(lanes, [loop.index]))
        builder.ret_void()
    return pad


# Operators. As in C, a shift by the lane's width or more is undefined.

_ARITHMETIC = {  # the builder's method for unsigned, signed and float lanes
    (operator.add, operator.iadd): ("add", "add", "fadd"),
    (operator.sub, operator.isub): ("sub", "sub", "fsub"),
    (operator.mul, operator.imul): ("mul", "mul", "fmul"),
    (operator.truediv, operator.itruediv): ("", "", "fdiv"),
    (operator.and_, operator.iand): ("and_", "and_", ""),
    (operator.or_, operator.ior): ("or_", "or_", ""),
    (operator.xor, operator.ixor): ("xor", "xor", ""),
    (operator.lshift, operator.ilshift): ("shl", "shl", ""),
    (operator.rshift, operator.irshift): ("lshr", "ashr", ""),
}
_COMPARISONS = {
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}


def _define_operator(function: Any, methods: tuple[str, str, str], *symbol: str) -> None:
    """The operands take the type of the first vector among them."""

    def operand_type(*operands: Any) -> Any:
        return next((operand for operand in operands if isinstance(operand, VectorType)), None)

    def typer(a: Any, b: Any) -> Any:
        vector = operand_type(a, b)
        return VectorType(types.boolean, vector.count) if vector and symbol else vector

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code, vector = Code(context, builder, signature.return_type), operand_type(*signature.args)
        method = methods[2 if isinstance(vector.lane, types.Float) else getattr(vector.lane, "signed", 0)]
        operands = [code.lanes(value, vector) for value in map(Value, signature.args, values)]
        return getattr(builder, method)(*symbol, *operands)

    type_callable(function)(lambda _: typer)
    for operands in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *operands)(generate)


for _functions, _methods in _ARITHMETIC.items():
    for _function in _functions:
        _define_operator(_function, _methods)
for _function, _symbol in _COMPARISONS.items():
    _floats = "fcmp_unordered" if _function is operator.ne else "fcmp_ordered"  # NaN differs from all
    _define_operator(_function, ("icmp_unsigned", "icmp_signed", _floats), _symbol)

type_callable(operator.invert)(lambda _: lambda vector: vector if isinstance(vector, VectorType) else None)
lower_builtin(operator.invert, VectorType)(lambda _, builder, __, values: builder.not_(values[0]))
