"""SIMD for kernels, written as generic LLVM IR so that it runs on AVX2, AVX-512 and NEON alike.

A vector has a fixed number of lanes of one type. Python's operators work lane by lane, a scalar operand
stands for all lanes, and a comparison gives a vector of booleans. These functions exist only in kernels.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector = Any  # for annotations

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
CAN_COMPRESS_BYTES = "+avx512vbmi2" in _FEATURES and "+avx512bw" in _FEATURES
LANES = 8  # numbers to work on at once

_I32, _I64 = ir.IntType(32), ir.IntType(64)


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


def _operation(result_type: Callable[..., Any]) -> Callable[[Any], Any]:
    """Define an operation from its result's type and a function `emit(code, *arguments)`."""

    def define(emit: Any) -> Callable[..., Any]:
        def typer(_: Any, *arguments: Any) -> Any:
            result = result_type(*arguments)
            if result is None:
                return None

            def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
                values = cgutils.unpack_tuple(builder, packed[0])
                return emit(_Code(context, builder, result), *map(_Value, arguments, values))

            return result(types.StarArgTuple.from_types(arguments)), generate

        typer.__name__, typer.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(prefer_literal=True)(typer)

    return define


class _Value:
    """An argument of an operation: its Numba type, and its value in the IR."""

    def __init__(self, type: Any, ir: Any) -> None:
        self.type, self.ir = type, ir


class _Code:
    """The function being generated, at an operation that gives a `result` of some type."""

    def __init__(self, context: Any, builder: Any, result: Any) -> None:
        self.context, self.builder, self.result = context, builder, result

    def scalar(self, value: _Value, to: Any = types.int64) -> Any:
        return self.context.cast(self.builder, value.ir, value.type, to)

    def lanes(self, value: _Value, to: VectorType) -> Any:
        """A scalar in every lane, or a vector with each lane converted as by a C cast."""
        builder = self.builder
        if not isinstance(value.type, VectorType):
            one = builder.insert_element(to.llvm(None), self.scalar(value, to.lane), _I32(0))
            return builder.shuffle_vector(one, one, ir.VectorType(_I32, to.count)(None))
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

    def pointer(self, array: _Value, at: Any, kind: Any, items: int) -> Any:
        """The address of `items` items from `array[at]` on. `NUMBA_BOUNDSCHECK=1` checks it."""
        builder = self.builder
        struct = self.context.make_array(array.type)(self.context, builder, array.ir)
        if self.context.enable_boundscheck:
            for index in at, builder.add(at, _I64(items - 1)):
                cgutils.do_boundscheck(self.context, builder, index, struct.nitems)
        return builder.bitcast(builder.gep(struct.data, [at]), kind.as_pointer())

    def items_from(self, array: _Value, at: Any) -> Any:
        return self.builder.sub(
            self.context.make_array(array.type)(self.context, self.builder, array.ir).nitems, at
        )

    def window(self, array: _Value, at: _Value, count: int) -> Any:
        """The address of `array[at : at + count]` or, at the end, of a copy padded with the last item."""
        builder, first, kind = self.builder, self.scalar(at), VectorType(array.type.dtype, count).llvm
        left = self.items_from(array, first)
        address = cgutils.alloca_once(builder, kind.element.as_pointer())
        with builder.if_else(builder.icmp_signed(">=", left, _I64(count)), likely=True) as (whole, part):
            with whole:
                builder.store(self.pointer(array, first, kind.element, count), address)
            with part:
                copy = self.spill(kind)[1]
                builder.call(
                    _padder(builder.module, kind), [self.pointer(array, first, kind.element, 1), left, copy]
                )
                builder.store(copy, address)
        return builder.load(address)

    def gather(self, array: _Value, positions: list[Any]) -> Any:
        """By single loads, which beat gather instructions on most processors."""
        builder, kind = self.builder, self.result.llvm
        result, items = kind(None), self.result.lane.bitwidth // array.type.dtype.bitwidth
        for lane, at in enumerate(positions):
            item = builder.load(self.pointer(array, at, kind.element, items), align=1)
            result = builder.insert_element(result, item, _I32(lane))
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
        module, ir.FunctionType(ir.VoidType(), [address, _I64, address]), name
    )
    if pad.is_declaration:
        pad.linkage = "internal"
        pad.attributes.add("cold")
        pad.attributes.add("noinline")
        builder, (items, count, lanes) = ir.IRBuilder(pad.append_basic_block()), pad.args
        with cgutils.for_range(builder, _I64(kind.count)) as loop:
            inside = builder.icmp_signed("<", loop.index, count)
            item = builder.gep(items, [builder.select(inside, loop.index, builder.sub(count, _I64(1)))])
            builder.store(builder.load(item, align=1), builder.gep(lanes, [loop.index]))
        builder.ret_void()
    return pad


# Memory


def _loaded(array: Any, _: Any, count: Any) -> Any:
    return VectorType(array.dtype, count.literal_value) if isinstance(count, types.IntegerLiteral) else None


@_operation(_loaded)
def load(code: _Code, array: _Value, at: _Value, _: _Value) -> Any:
    """`load(array, at, count)`: `array[at : at + count]`. Lanes past the array's end repeat its last item."""
    kind = code.result.llvm
    return code.builder.load(
        code.builder.bitcast(code.window(array, at, kind.count), kind.as_pointer()), align=1
    )


@_operation(_loaded)
def load_unchecked(code: _Code, array: _Value, at: _Value, _: _Value) -> Any:
    """As `load`, where the caller knows that all lanes are inside the array."""
    kind = code.result.llvm
    return code.builder.load(code.pointer(array, code.scalar(at), kind, kind.count), align=1)


@_operation(lambda array, at, vector: types.none)
def store(code: _Code, array: _Value, at: _Value, vector: _Value) -> Any:
    """`store(array, at, vector)`, converted to the array's type. Lanes past the array's end are dropped."""
    builder, first = code.builder, code.scalar(at)
    value = code.lanes(vector, VectorType(array.type.dtype, vector.type.count))
    kind, left = value.type, code.items_from(array, first)
    with builder.if_else(builder.icmp_signed(">=", left, _I64(kind.count)), likely=True) as (whole, part):
        with whole:
            builder.store(value, code.pointer(array, first, kind, kind.count), align=1)
        with part:
            spilled, lanes = code.spill(kind)
            builder.store(value, spilled)
            count = code.call("smax", left, _I64(0))
            cgutils.memcpy(
                builder, builder.gep(code.pointer(array, _I64(0), kind.element, 1), [first]), lanes, count
            )
    return code.context.get_dummy_value()


@_operation(lambda text, at, dtype: dtype.instance_type)
def load_word(code: _Code, text: _Value, at: _Value, _: _Value) -> Any:
    """`load_word(text, at, dtype)`: the little-endian integer that starts at this byte."""
    bits = code.result.bitwidth
    return code.builder.load(code.pointer(text, code.scalar(at), ir.IntType(bits), bits // 8), align=1)


@_operation(lambda array, positions, dtype: VectorType(dtype.instance_type, positions.count))
def gather(code: _Code, array: _Value, positions: _Value, _: _Value) -> Any:
    """`gather(array, positions, dtype)`: in each lane, the `dtype` that starts at `array[position]`."""
    lanes = (code.builder.extract_element(positions.ir, _I32(i)) for i in range(positions.type.count))
    return code.gather(array, [code.scalar(_Value(positions.type.lane, lane)) for lane in lanes])


@_operation(lambda text, positions, at, shift: VectorType(types.uint64, LANES))
def gather_words(code: _Code, text: _Value, positions: _Value, at: _Value, shift: _Value) -> Any:
    """`gather(text, load(positions, at, LANES) + shift, np.uint64)`, without a detour through a vector."""
    builder, window = code.builder, code.window(positions, at, LANES)
    lanes = (_Value(positions.type.dtype, builder.load(builder.gep(window, [_I32(i)]))) for i in range(LANES))
    return code.gather(text, [builder.add(code.scalar(lane), code.scalar(shift)) for lane in lanes])


@_operation(lambda array, at: types.none)
def prefetch(code: _Code, array: _Value, at: _Value) -> Any:
    """`prefetch(array, at)`: start to bring this item into the cache. Harmless outside the array."""
    builder = code.builder
    data = code.context.make_array(array.type)(code.context, builder, array.ir).data
    address = builder.bitcast(builder.gep(data, [code.scalar(at)]), cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [address, _I32(0), _I32(3), _I32(1)])  # to read, into all caches, as data
    return code.context.get_dummy_value()


# Lanes


@_operation(lambda vector, dtype: VectorType(dtype.instance_type, vector.count))
def convert(code: _Code, vector: _Value, _: _Value) -> Any:
    """`convert(vector, dtype)`, as NumPy's `astype`, but true becomes all ones."""
    return code.lanes(vector, code.result)


@_operation(
    lambda v, to: VectorType(to.instance_type, v.count * v.lane.bitwidth // to.instance_type.bitwidth)
)
def view(code: _Code, vector: _Value, _: _Value) -> Any:
    """`view(vector, dtype)`: the same bits, as lanes of another type."""
    return code.builder.bitcast(vector.ir, code.result.llvm)


def _chosen(mask: Any, *choices: Any) -> Any:
    vectors = [choice for choice in choices if isinstance(choice, VectorType)]
    return vectors[0] if vectors else VectorType(types.unliteral(choices[0]), mask.count)


@_operation(_chosen)
def where(code: _Code, mask: _Value, yes: _Value, no: _Value) -> Any:
    """`where(mask, yes, no)`, as in NumPy."""
    return code.builder.select(mask.ir, code.lanes(yes, code.result), code.lanes(no, code.result))


@_operation(lambda mask: types.uint64)
def bits(code: _Code, mask: _Value) -> Any:
    """`bits(mask)`: an integer with bit `i` set where lane `i` is true."""
    return code.builder.zext(code.builder.bitcast(mask.ir, ir.IntType(mask.type.count)), _I64)


@_operation(lambda vector, order: VectorType(vector.lane, order.count))
def shuffle(code: _Code, vector: _Value, order: _Value) -> Any:
    """`shuffle(vector, order)`: `vector[order]`, which LLVM turns into one permutation."""
    builder, result = code.builder, code.result.llvm(None)
    for lane in map(_I32, range(order.type.count)):
        item = builder.extract_element(vector.ir, builder.extract_element(order.ir, lane))
        result = builder.insert_element(result, item, lane)
    return result


@_operation(lambda chosen: VectorType(types.uint8, 64))
def set_bit_places(code: _Code, chosen: _Value) -> Any:
    """`set_bit_places(word)`: the places of its set bits, in the first lanes. Needs `CAN_COMPRESS_BYTES`."""
    places = code.result.llvm(list(range(64)))
    if not CAN_COMPRESS_BYTES:  # the call is dead code, but still has to compile
        return places
    mask = code.builder.bitcast(chosen.ir, ir.VectorType(ir.IntType(1), 64))
    return code.call("x86.avx512.mask.compress", places, places, mask)


@_operation(lambda vector, count: VectorType(vector.lane, count.literal_value))
def first_lanes(code: _Code, vector: _Value, _: _Value) -> Any:
    """`first_lanes(vector, count)`: `vector[:count]`."""
    order = ir.VectorType(_I32, code.result.count)(list(range(code.result.count)))
    return code.builder.shuffle_vector(vector.ir, vector.ir, order)


@_operation(lambda *vectors: VectorType(vectors[0].lane, vectors[0].count * len(vectors)))
def interleave(code: Any, *vectors: Any) -> Any:
    """The first lane of each vector, then the second of each, and so on."""
    builder, result, lane = code.builder, code.result.llvm(None), ir.IntType(32)
    for at in range(code.result.count):
        item = builder.extract_element(vectors[at % len(vectors)].ir, lane(at // len(vectors)))
        result = builder.insert_element(result, item, lane(at))
    return result


@_operation(lambda a, b, c: a)
def multiply_add(code: _Code, a: _Value, b: _Value, c: _Value) -> Any:
    """`multiply_add(a, b, c)`: `a * b + c` in floats, rounded once."""
    return code.call("fma", a.ir, b.ir, c.ir)


# Bits, of a 64-bit scalar or of each lane


def _counted(value: Any) -> Any:
    return value if isinstance(value, VectorType) else types.int64


@_operation(_counted)
def count_ones(code: _Code, value: _Value) -> Any:
    return code.call("ctpop", value.ir)


@_operation(_counted)
def trailing_zeros(code: _Code, value: _Value) -> Any:
    return code.call("cttz", value.ir, cgutils.false_bit)


@_operation(_counted)
def leading_zeros(code: _Code, value: _Value) -> Any:
    return code.call("ctlz", value.ir, cgutils.false_bit)


@_operation(lambda a, b: types.uint64)
def multiply_high(code: _Code, a: _Value, b: _Value) -> Any:
    """`multiply_high(a, b)`: the upper half of the 128-bit product of two uint64 scalars."""
    builder, wide = code.builder, ir.IntType(128)
    product = builder.mul(builder.zext(a.ir, wide), builder.zext(b.ir, wide))
    return builder.trunc(builder.lshr(product, wide(64)), _I64)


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
        code, vector = _Code(context, builder, signature.return_type), operand_type(*signature.args)
        method = methods[2 if isinstance(vector.lane, types.Float) else getattr(vector.lane, "signed", 0)]
        operands = [code.lanes(value, vector) for value in map(_Value, signature.args, values)]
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
