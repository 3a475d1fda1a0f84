"""CRC32C, by the processor's own instruction, or else by tables that take eight bytes a step."""

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from sparsefeed.runtime.compile import CPU_FEATURES, Array, inline
from sparsefeed.runtime.simd import load_word
from sparsefeed.runtime.simd_type import I32, I64, Code, Value, operation

_POLYNOMIAL = 0x82F63B78  # Castagnoli's, lowest power first
_ALL_ONES = np.uint64(0xFFFFFFFF)
_INSTRUCTIONS = {"+sse4.2": ("llvm.x86.sse42.crc32.64.64", I64), "+crc": ("llvm.aarch64.crc32cx", I32)}
_OWN = [_INSTRUCTIONS[feature] for feature in CPU_FEATURES.split(",") if feature in _INSTRUCTIONS]
_HAS_INSTRUCTION = bool(_OWN)


def _byte_tables() -> Array:
    """Row `i`: what each value of a word's byte `i` leaves in the state."""
    states = np.arange(256, dtype=np.uint32)
    rows = []
    for _ in range(8):
        for _ in range(8):
            states = states >> 1 ^ (states & 1) * _POLYNOMIAL
        rows.append(states)
    return np.array(rows[::-1])


def _first_states() -> Array:
    """Item `n`: the state that `n` zero bytes turn into all ones, with which a checksum starts."""
    states = [int(_ALL_ONES)]
    for _ in range(8 * 8):
        state = states[-1]
        states.append((state ^ _POLYNOMIAL) << 1 | 1 if state >> 31 else state << 1)
    return np.array(states[::8], np.uint64)


_TABLES = _byte_tables()
_FIRST_STATES = _first_states()


@operation(lambda state, word: types.uint64)
def _instruction(code: Code, state: Value, word: Value) -> ir.Value:
    if not _OWN:  # the call is dead code, but still has to compile
        return state.ir
    name, width = _OWN[0]
    builder = code.builder
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(width, [width, I64]), name)
    return builder.zext(builder.call(function, [builder.trunc(state.ir, width), word.ir]), I64)


@inline
def _step(state: np.uint64, word: np.uint64) -> np.uint64:
    if _HAS_INSTRUCTION:
        return _instruction(state, word)
    word ^= state
    state = np.uint64(0)
    for byte in range(8):
        state ^= np.uint64(_TABLES[byte, word >> np.uint64(8 * byte) & np.uint64(0xFF)])
    return state


@inline
def crc32c(text: Array, start: int, end: int) -> np.uint64:
    """Zeros in front fill the first word, so every step takes a whole one. It may load past `end`."""
    odd = (end - start) & 7
    first = load_word(text, start, np.uint64) << np.uint64(56 - 8 * odd) << np.uint64(8)
    state = _step(_FIRST_STATES[8 - odd], first)
    for at in range(start + odd, end, 8):
        state = _step(state, load_word(text, at, np.uint64))
    return state ^ _ALL_ONES
