"""SIMD for kernels, written as generic LLVM IR so that it runs on AVX2, AVX-512 and NEON alike.

A vector has a fixed number of lanes of one type. Python's operators work lane by lane, a scalar operand
stands for all lanes, and a comparison gives a vector of booleans. These functions exist only in kernels.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from sparsefeed.runtime.compile import CPU_FEATURES
from sparsefeed.runtime.simd_type import I32, I64, Code, Value, VectorType, first_vector, operation

Vector = Any  # for annotations

CAN_COMPRESS_BYTES = "+avx512vbmi2" in CPU_FEATURES and "+avx512bw" in CPU_FEATURES
LANES = 8  # numbers to work on at once


# Memory


def _loaded(array: types.Array, _: types.Type, count: types.Type) -> VectorType | None:
    return VectorType(array.dtype, count.literal_value) if isinstance(count, types.IntegerLiteral) else None


@operation(_loaded)
def load(code: Code, array: Value, at: Value, _: Value) -> ir.Value:
    """`load(array, at, count)`: `array[at : at + count]`. Lanes past the array's end repeat its last item."""
    kind = code.result.llvm
    window = code.window(array, at, kind.count)
    return code.builder.load(code.builder.bitcast(window, kind.as_pointer()), align=1)


@operation(_loaded)
def load_unchecked(code: Code, array: Value, at: Value, _: Value) -> ir.Value:
    """As `load`, where the caller knows that all lanes are inside the array."""
    return code.read(array, code.scalar(at), code.result.llvm, code.result.count)


@operation(lambda array, at, vector: types.none)
def store(code: Code, array: Value, at: Value, vector: Value) -> ir.Value:
    """`store(array, at, vector)`, converted to the array's type. Lanes past the array's end are dropped."""
    builder = code.builder
    first = code.scalar(at)
    value = code.lanes(vector, VectorType(array.type.dtype, vector.type.count))
    kind = value.type
    left = builder.sub(code.fields(array).nitems, first)
    with builder.if_else(builder.icmp_signed(">=", left, I64(kind.count)), likely=True) as (inside, at_end):
        with inside:
            builder.store(value, code.pointer(array, first, kind, kind.count), align=1)
        with at_end:
            spilled = builder.bitcast(cgutils.alloca_once_value(builder, value), kind.element.as_pointer())
            target = builder.gep(code.pointer(array, I64(0), kind.element, 1), [first])
            cgutils.memcpy(builder, target, spilled, code.call("smax", left, I64(0)))
    return code.context.get_dummy_value()


@operation(lambda array, at, vector: types.none)
def store_unchecked(code: Code, array: Value, at: Value, vector: Value) -> ir.Value:
    """As `store`, where the caller knows that all lanes are inside the array."""
    value = code.lanes(vector, VectorType(array.type.dtype, vector.type.count))
    code.builder.store(value, code.pointer(array, code.scalar(at), value.type, vector.type.count), align=1)
    return code.context.get_dummy_value()


@operation(lambda text, at, dtype: dtype.instance_type)
def load_word(code: Code, text: Value, at: Value, _: Value) -> ir.Value:
    """`load_word(text, at, dtype)`: the little-endian integer that starts at this byte."""
    bits = code.result.bitwidth
    return code.read(text, code.scalar(at), ir.IntType(bits), bits // 8)


@operation(lambda array, positions, dtype: VectorType(dtype.instance_type, positions.count))
def gather(code: Code, array: Value, positions: Value, _: Value) -> ir.Value:
    """`gather(array, positions, dtype)`: in each lane, the `dtype` that starts at `array[position]`."""
    lanes = (code.builder.extract_element(positions.ir, I32(i)) for i in range(positions.type.count))
    return code.gather(array, [code.scalar(Value(positions.type.lane, lane)) for lane in lanes])


@operation(lambda text, positions, at, shift: VectorType(types.uint64, LANES))
def gather_words(code: Code, text: Value, positions: Value, at: Value, shift: Value) -> ir.Value:
    """`gather(text, load(positions, at, LANES) + shift, np.uint64)`, without a detour through a vector."""
    return code.gather(text, _shifted(code, positions, at, shift))


@operation(lambda text, positions, at, shift: types.UniTuple(VectorType(types.uint64, LANES), 2))
def gather_word_pairs(code: Code, text: Value, positions: Value, at: Value, shift: Value) -> ir.Value:
    """`gather_words` at `shift` and at `shift + 8`, for the price of one."""
    places = _shifted(code, positions, at, shift)
    loaded = [code.read(text, place, ir.VectorType(I64, 2), 16) for place in places[::2] + places[1::2]]
    while len(loaded) > 2:
        both = range(2 * loaded[0].type.count)
        loaded = [code.pick(both, low, high) for low, high in zip(loaded[::2], loaded[1::2], strict=True)]
    firsts = [lane % 2 * LANES + lane // 2 * 2 for lane in range(LANES)]
    words = [code.pick([first + word for first in firsts], *loaded) for word in (0, 1)]
    return code.context.make_tuple(code.builder, code.result, words)


def _shifted(code: Code, positions: Value, at: Value, shift: Value) -> list[ir.Value]:
    builder = code.builder
    window = code.window(positions, at, LANES)
    lanes = (Value(positions.type.dtype, builder.load(builder.gep(window, [I32(i)]))) for i in range(LANES))
    return [builder.add(code.scalar(lane), code.scalar(shift)) for lane in lanes]


@operation(lambda array, at: types.none)
def prefetch(code: Code, array: Value, at: Value) -> ir.Value:
    """`prefetch(array, at)`: start to bring this item into the cache. Harmless outside the array."""
    builder = code.builder
    address = builder.bitcast(builder.gep(code.fields(array).data, [code.scalar(at)]), cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [address, I32(0), I32(3), I32(1)])  # to read, into all caches, as data
    return code.context.get_dummy_value()


@operation(lambda count, dtype: types.Array(dtype.instance_type, 1, "C"))
def scratch(code: Code, count: Value, _: Value) -> ir.Value:
    """`scratch(count, dtype)`: a small uninitialised array on the stack. It must not leave the kernel."""
    size = count.type.literal_value
    with code.builder.goto_entry_block():
        data = code.builder.alloca(code.context.get_data_type(code.result.dtype), size)
        data.align = 64
    return code.array(data, I64(size))


@operation(lambda address, size: types.Array(types.uint8, 1, "C", readonly=True))
def bytes_at(code: Code, address: Value, size: Value) -> ir.Value:
    """`bytes_at(address, size)`: memory that the kernel's caller keeps alive, as an array."""
    return code.array(code.builder.inttoptr(address.ir, cgutils.voidptr_t), size.ir)


# Lanes


@operation(lambda vector, dtype: VectorType(dtype.instance_type, vector.count))
def convert(code: Code, vector: Value, _: Value) -> ir.Value:
    """`convert(vector, dtype)`, as NumPy's `astype`, but true becomes all ones."""
    return code.lanes(vector, code.result)


@operation(lambda v, to: VectorType(to.instance_type, v.count * v.lane.bitwidth // to.instance_type.bitwidth))
def view(code: Code, vector: Value, _: Value) -> ir.Value:
    """`view(vector, dtype)`: the same bits, as lanes of another type."""
    return code.builder.bitcast(vector.ir, code.result.llvm)


@operation(lambda mask, yes, no: first_vector(yes, no) or VectorType(types.unliteral(yes), mask.count))
def where(code: Code, mask: Value, yes: Value, no: Value) -> ir.Value:
    """`where(mask, yes, no)`, as in NumPy."""
    return code.builder.select(mask.ir, code.lanes(yes, code.result), code.lanes(no, code.result))


@operation(lambda mask: types.uint64)
def bits(code: Code, mask: Value) -> ir.Value:
    """`bits(mask)`: an integer with bit `i` set where lane `i` is true."""
    return code.builder.zext(code.builder.bitcast(mask.ir, ir.IntType(mask.type.count)), I64)


@operation(lambda vector, order: VectorType(vector.lane, order.count))
def shuffle(code: Code, vector: Value, order: Value) -> ir.Value:
    """`shuffle(vector, order)`: `vector[order]`, which LLVM turns into one permutation."""
    lanes = (code.builder.extract_element(order.ir, I32(lane)) for lane in range(order.type.count))
    return code.vector_of(code.builder.extract_element(vector.ir, lane) for lane in lanes)


@operation(lambda chosen: VectorType(types.uint8, 64))
def set_bit_places(code: Code, chosen: Value) -> ir.Value:
    """`set_bit_places(word)`: the places of its set bits, in the first lanes. Needs `CAN_COMPRESS_BYTES`."""
    places = code.result.llvm(list(range(64)))
    if not CAN_COMPRESS_BYTES:  # the call is dead code, but still has to compile
        return places
    mask = code.builder.bitcast(chosen.ir, ir.VectorType(ir.IntType(1), 64))
    return code.call("x86.avx512.mask.compress", places, places, mask)


@operation(lambda vector, count: VectorType(vector.lane, count.literal_value))
def first_lanes(code: Code, vector: Value, _: Value) -> ir.Value:
    """`first_lanes(vector, count)`: `vector[:count]`."""
    return code.pick(range(code.result.count), vector.ir, vector.ir)


@operation(lambda *vectors: VectorType(vectors[0].lane, vectors[0].count * len(vectors)))
def interleave(code: Code, *vectors: Value) -> ir.Value:
    """The first lane of each vector, then the second of each, and so on."""
    lanes = map(I32, range(vectors[0].type.count))
    return code.vector_of(code.builder.extract_element(one.ir, lane) for lane in lanes for one in vectors)


@operation(lambda vector, factor: VectorType(types.int32, vector.count // 2))
def join_pairs(code: Code, vector: Value, factor: Value) -> ir.Value:
    """`join_pairs(vector, factor)`: `vector[::2] * factor + vector[1::2]`, from int16 lanes to int32."""
    count = vector.type.count
    wide = VectorType(types.int32, count)
    factors = wide.llvm([factor.type.literal_value, 1] * (count // 2))
    terms = code.builder.mul(code.lanes(vector, wide), factors)
    even, odd = (code.pick(range(first, count, 2), terms, terms) for first in (0, 1))
    return code.builder.add(even, odd)


@operation(lambda a, b, c: a)
def multiply_add(code: Code, a: Value, b: Value, c: Value) -> ir.Value:
    """`multiply_add(a, b, c)`: `a * b + c` in floats, rounded once."""
    return code.call("fma", a.ir, b.ir, c.ir)


# Bits, of a 64-bit scalar or of each lane


def _counted(value: types.Type) -> types.Type:
    return value if isinstance(value, VectorType) else types.int64


@operation(_counted)
def count_ones(code: Code, value: Value) -> ir.Value:
    return code.call("ctpop", value.ir)


@operation(_counted)
def trailing_zeros(code: Code, value: Value) -> ir.Value:
    return code.call("cttz", value.ir, cgutils.false_bit)


@operation(_counted)
def leading_zeros(code: Code, value: Value) -> ir.Value:
    return code.call("ctlz", value.ir, cgutils.false_bit)


@operation(lambda a, b: types.uint64)
def multiply_high(code: Code, a: Value, b: Value) -> ir.Value:
    """`multiply_high(a, b)`: the upper half of the 128-bit product of two uint64 scalars."""
    builder = code.builder
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(a.ir, wide), builder.zext(b.ir, wide))
    return builder.trunc(builder.lshr(product, wide(64)), I64)
