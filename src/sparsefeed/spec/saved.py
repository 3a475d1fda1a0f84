"""The saved file: a spec as TOML, and its vocabularies as bytes. docs/spec-format.md defines it."""

import hashlib
import re
import struct
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import stored_text
from sparsefeed.errors import ParseError
from sparsefeed.spec import toml
from sparsefeed.spec.tokens import Tokens

VERSION = 1

_MAGIC = b"sparsefeed spec "
_FIRST_LINE = re.compile(rb"sparsefeed spec (\d{1,9})\n")
_SIZES = struct.Struct("<QQ")  # of the whole file, and of its TOML
_LENGTH = np.dtype("<u4")
_DIGEST_BYTES = 32


def is_saved(data: bytes) -> bool:
    return bool(data) and _MAGIC.startswith(data[: len(_MAGIC)])


def pack(
    document: Mapping[str, Any], vocabularies: Mapping[str, Tokens], learned: Collection[str]
) -> list[Any]:
    """The pieces of the file, in order."""
    listed, sections = {}, []
    for name, tokens in vocabularies.items():
        offsets, text = stored_text(tokens.array)
        listed[name] = {"learned": name in learned, "size": len(tokens), "bytes": len(text)}
        sections += [np.diff(offsets).astype(_LENGTH).view(np.uint8), text]
    description = toml.render({**document, "vocabularies": listed}, defaults=True).encode()
    first_line = b"%s%d\n" % (_MAGIC, VERSION)
    size = len(first_line) + _SIZES.size + len(description) + sum(map(len, sections)) + _DIGEST_BYTES
    pieces: list[Any] = [first_line, _SIZES.pack(size, len(description)), description, *sections]
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return [*(piece for piece in pieces if len(piece)), digest.digest()]


def unpack(data: bytes) -> tuple[dict[str, Any], set[str]]:
    """The parsed TOML with each vocabulary among its feature's options, and the names of learned ones."""
    start, length = _checked(data)
    try:
        document, at, learned = toml.parse(data[start : start + length].decode()), start + length, set()
        for name, listed in document.pop("vocabularies", {}).items():
            size, offsets = listed["size"], np.zeros(min(listed["size"], len(data)) + 1, np.int64)
            np.cumsum(np.frombuffer(data, _LENGTH, size, at), out=offsets[1:])
            text = np.frombuffer(data, np.uint8, listed["bytes"], at + size * _LENGTH.itemsize)
            if offsets[-1] != len(text):
                raise ValueError
            buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
            document["features"][name]["tokens"] = Tokens(
                pa.Array.from_buffers(pa.large_binary(), size, buffers)
            )
            learned |= {name} if listed["learned"] else set()
            at += size * _LENGTH.itemsize + len(text)
        if at != len(data) - _DIGEST_BYTES:
            raise ValueError
    except (AttributeError, LookupError, TypeError, ValueError):
        raise _damaged("its parts do not fit together") from None
    return document, learned


def _checked(data: bytes) -> tuple[int, int]:
    """Where the TOML starts, and its length."""
    first_line = _FIRST_LINE.match(data)
    if first_line and int(first_line[1]) > VERSION:
        raise ParseError(
            f"this spec is saved in format {int(first_line[1])}, and this sparsefeed reads up to {VERSION}; "
            "upgrade sparsefeed"
        )
    if len(data) < len(_MAGIC) + 2 + _SIZES.size + _DIGEST_BYTES:
        raise ParseError(f"this saved spec is cut off after {len(data)} bytes; copy or save it again")
    if not first_line:
        raise _damaged("its first line is changed, perhaps by a transfer as text")
    size, length = _SIZES.unpack_from(data, first_line.end())
    if len(data) < size:
        raise ParseError(
            f"this saved spec is cut off: it has {len(data):,} of {size:,} bytes; copy or save it again"
        )
    if (
        len(data) > size
        or hashlib.sha256(memoryview(data)[:-_DIGEST_BYTES]).digest() != data[-_DIGEST_BYTES:]
    ):
        raise _damaged("its checksum does not match")
    return first_line.end() + _SIZES.size, length


def _damaged(sign: str) -> ParseError:
    return ParseError(f"this saved spec is damaged: {sign}; copy or save it again")
