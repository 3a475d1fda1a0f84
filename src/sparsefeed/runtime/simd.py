"""SIMD for kernels, written as generic LLVM IR so that it runs on AVX2, AVX-512 and NEON alike.

A vector has a fixed number of lanes of one type. Python's operators work lane by lane, a scalar operand
stands for all lanes, and a comparison gives a vector of booleans. These functions exist only in kernels.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config, types

from sparsefeed.runtime.simd_type import I32, I64, Code, Value, VectorType, operation

Vector = Any  # for annotations

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
CAN_COMPRESS_BYTES = "+avx512vbmi2" in _FEATURES and "+avx512bw" in _FEATURES
LANES = 8  # numbers to work on at once


# Memory


def _loaded(array: Any, _: Any, count: Any) -> Any:
    return VectorType(array.dtype, count.literal_value) if isinstance(count, types.IntegerLiteral) else None


@operation(_loaded)
def load(code: Code, array: Value, at: Value, _: Value) -> Any:
    """`load(array, at, count)`: `array[at : at + count]`. Lanes past the array's end repeat its last item."""
    kind = code.result.llvm
    return code.builder.load(
        code.builder.bitcast(code.window(array, at, kind.count), kind.as_pointer()), align=1
    )


@operation(_loaded)
def load_unchecked(code: Code, array: Value, at: Value, _: Value) -> Any:
    """As `load`, where the caller knows that all lanes are inside the array."""
    kind = code.result.llvm
    return code.builder.load(code.pointer(array, code.scalar(at), kind, kind.count), align=1)


@operation(lambda array, at, vector: types.none)
def store(code: Code, array: Value, at: Value, vector: Value) -> Any:
    """`store(array, at, vector)`, converted to the array's type. Lanes past the array's end are dropped."""
    builder, first = code.builder, code.scalar(at)
    value = code.lanes(vector, VectorType(array.type.dtype, vector.type.count))
    kind, left = value.type, code.items_from(array, first)
    with builder.if_else(builder.icmp_signed(">=", left, I64(kind.count)), likely=True) as (whole, part):
        with whole:
            builder.store(value, code.pointer(array, first, kind, kind.count), align=1)
        with part:
            spilled, lanes = code.spill(kind)
            builder.store(value, spilled)
            count = code.call("smax", left, I64(0))
            cgutils.memcpy(
                builder, builder.gep(code.pointer(array, I64(0), kind.element, 1), [first]), lanes, count
            )
    return code.context.get_dummy_value()


@operation(lambda text, at, dtype: dtype.instance_type)
def load_word(code: Code, text: Value, at: Value, _: Value) -> Any:
    """`load_word(text, at, dtype)`: the little-endian integer that starts at this byte."""
    bits = code.result.bitwidth
    return code.builder.load(code.pointer(text, code.scalar(at), ir.IntType(bits), bits // 8), align=1)


@operation(lambda array, positions, dtype: VectorType(dtype.instance_type, positions.count))
def gather(code: Code, array: Value, positions: Value, _: Value) -> Any:
    """`gather(array, positions, dtype)`: in each lane, the `dtype` that starts at `array[position]`."""
    lanes = (code.builder.extract_element(positions.ir, I32(i)) for i in range(positions.type.count))
    return code.gather(array, [code.scalar(Value(positions.type.lane, lane)) for lane in lanes])


@operation(lambda text, positions, at, shift: VectorType(types.uint64, LANES))
def gather_words(code: Code, text: Value, positions: Value, at: Value, shift: Value) -> Any:
    """`gather(text, load(positions, at, LANES) + shift, np.uint64)`, without a detour through a vector."""
    return code.gather(text, _shifted(code, positions, at, shift))


@operation(lambda text, positions, at, shift: types.UniTuple(VectorType(types.uint64, LANES), 2))
def gather_word_pairs(code: Code, text: Value, positions: Value, at: Value, shift: Value) -> Any:
    """`gather_words` at `shift` and at `shift + 8`, for the price of one."""
    builder, pair = code.builder, ir.VectorType(I64, 2)

    def picked(low: Any, high: Any, lanes: list[int]) -> Any:
        return builder.shuffle_vector(low, high, ir.VectorType(I32, len(lanes))(lanes))

    places = _shifted(code, positions, at, shift)
    parts = [
        builder.load(code.pointer(text, place, pair, 16), align=1) for place in places[::2] + places[1::2]
    ]
    while len(parts) > 2:
        both = list(range(2 * parts[0].type.count))
        parts = [picked(low, high, both) for low, high in zip(parts[::2], parts[1::2], strict=True)]
    words = [
        picked(parts[0], parts[1], [i % 2 * LANES + i // 2 * 2 + word for i in range(LANES)])
        for word in (0, 1)
    ]
    return code.context.make_tuple(builder, code.result, words)


def _shifted(code: Code, positions: Value, at: Value, shift: Value) -> list[Any]:
    builder, window = code.builder, code.window(positions, at, LANES)
    lanes = (Value(positions.type.dtype, builder.load(builder.gep(window, [I32(i)]))) for i in range(LANES))
    return [builder.add(code.scalar(lane), code.scalar(shift)) for lane in lanes]


@operation(lambda array, at: types.none)
def prefetch(code: Code, array: Value, at: Value) -> Any:
    """`prefetch(array, at)`: start to bring this item into the cache. Harmless outside the array."""
    builder = code.builder
    data = code.context.make_array(array.type)(code.context, builder, array.ir).data
    address = builder.bitcast(builder.gep(data, [code.scalar(at)]), cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [address, I32(0), I32(3), I32(1)])  # to read, into all caches, as data
    return code.context.get_dummy_value()


@operation(lambda count, dtype: types.Array(dtype.instance_type, 1, "C"))
def scratch(code: Code, count: Value, _: Value) -> Any:
    """`scratch(count, dtype)`: a small uninitialised array on the stack. It must not leave the kernel."""
    size, item = count.type.literal_value, code.context.get_data_type(code.result.dtype)
    with code.builder.goto_entry_block():
        data = code.builder.alloca(item, size)
        data.align = 64
    return code.array(data, I64(size))


@operation(lambda address, size: types.Array(types.uint8, 1, "C", readonly=True))
def bytes_at(code: Code, address: Value, size: Value) -> Any:
    """`bytes_at(address, size)`: memory that the kernel's caller keeps alive, as an array."""
    return code.array(code.builder.inttoptr(address.ir, cgutils.voidptr_t), size.ir)


# Lanes


@operation(lambda vector, dtype: VectorType(dtype.instance_type, vector.count))
def convert(code: Code, vector: Value, _: Value) -> Any:
    """`convert(vector, dtype)`, as NumPy's `astype`, but true becomes all ones."""
    return code.lanes(vector, code.result)


@operation(lambda v, to: VectorType(to.instance_type, v.count * v.lane.bitwidth // to.instance_type.bitwidth))
def view(code: Code, vector: Value, _: Value) -> Any:
    """`view(vector, dtype)`: the same bits, as lanes of another type."""
    return code.builder.bitcast(vector.ir, code.result.llvm)


def _chosen(mask: Any, *choices: Any) -> Any:
    vectors = [choice for choice in choices if isinstance(choice, VectorType)]
    return vectors[0] if vectors else VectorType(types.unliteral(choices[0]), mask.count)


@operation(_chosen)
def where(code: Code, mask: Value, yes: Value, no: Value) -> Any:
    """`where(mask, yes, no)`, as in NumPy."""
    return code.builder.select(mask.ir, code.lanes(yes, code.result), code.lanes(no, code.result))


@operation(lambda mask: types.uint64)
def bits(code: Code, mask: Value) -> Any:
    """`bits(mask)`: an integer with bit `i` set where lane `i` is true."""
    return code.builder.zext(code.builder.bitcast(mask.ir, ir.IntType(mask.type.count)), I64)


@operation(lambda vector, order: VectorType(vector.lane, order.count))
def shuffle(code: Code, vector: Value, order: Value) -> Any:
    """`shuffle(vector, order)`: `vector[order]`, which LLVM turns into one permutation."""
    builder, result = code.builder, code.result.llvm(None)
    for lane in map(I32, range(order.type.count)):
        item = builder.extract_element(vector.ir, builder.extract_element(order.ir, lane))
        result = builder.insert_element(result, item, lane)
    return result


@operation(lambda chosen: VectorType(types.uint8, 64))
def set_bit_places(code: Code, chosen: Value) -> Any:
    """`set_bit_places(word)`: the places of its set bits, in the first lanes. Needs `CAN_COMPRESS_BYTES`."""
    places = code.result.llvm(list(range(64)))
    if not CAN_COMPRESS_BYTES:  # the call is dead code, but still has to compile
        return places
    mask = code.builder.bitcast(chosen.ir, ir.VectorType(ir.IntType(1), 64))
    return code.call("x86.avx512.mask.compress", places, places, mask)


@operation(lambda vector, count: VectorType(vector.lane, count.literal_value))
def first_lanes(code: Code, vector: Value, _: Value) -> Any:
    """`first_lanes(vector, count)`: `vector[:count]`."""
    order = ir.VectorType(I32, code.result.count)(list(range(code.result.count)))
    return code.builder.shuffle_vector(vector.ir, vector.ir, order)


@operation(lambda *vectors: VectorType(vectors[0].lane, vectors[0].count * len(vectors)))
def interleave(code: Any, *vectors: Any) -> Any:
    """The first lane of each vector, then the second of each, and so on."""
    builder, result, lane = code.builder, code.result.llvm(None), ir.IntType(32)
    for at in range(code.result.count):
        item = builder.extract_element(vectors[at % len(vectors)].ir, lane(at // len(vectors)))
        result = builder.insert_element(result, item, lane(at))
    return result


@operation(lambda vector, factor: VectorType(types.int32, vector.count // 2))
def join_pairs(code: Code, vector: Value, factor: Value) -> Any:
    """`join_pairs(vector, factor)`: `vector[::2] * factor + vector[1::2]`, from int16 lanes to int32."""
    builder, count = code.builder, vector.type.count
    wide = VectorType(types.int32, count)
    terms = builder.mul(code.lanes(vector, wide), wide.llvm([factor.type.literal_value, 1] * (count // 2)))
    halves = (
        builder.shuffle_vector(terms, terms, code.result.llvm(list(range(i, count, 2)))) for i in (0, 1)
    )
    return builder.add(*halves)


@operation(lambda a, b, c: a)
def multiply_add(code: Code, a: Value, b: Value, c: Value) -> Any:
    """`multiply_add(a, b, c)`: `a * b + c` in floats, rounded once."""
    return code.call("fma", a.ir, b.ir, c.ir)


# Bits, of a 64-bit scalar or of each lane


def _counted(value: Any) -> Any:
    return value if isinstance(value, VectorType) else types.int64


@operation(_counted)
def count_ones(code: Code, value: Value) -> Any:
    return code.call("ctpop", value.ir)


@operation(_counted)
def trailing_zeros(code: Code, value: Value) -> Any:
    return code.call("cttz", value.ir, cgutils.false_bit)


@operation(_counted)
def leading_zeros(code: Code, value: Value) -> Any:
    return code.call("ctlz", value.ir, cgutils.false_bit)


@operation(lambda a, b: types.uint64)
def multiply_high(code: Code, a: Value, b: Value) -> Any:
    """`multiply_high(a, b)`: the upper half of the 128-bit product of two uint64 scalars."""
    builder, wide = code.builder, ir.IntType(128)
    product = builder.mul(builder.zext(a.ir, wide), builder.zext(b.ir, wide))
    return builder.trunc(builder.lshr(product, wide(64)), I64)
