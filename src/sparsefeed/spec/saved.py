"""The saved file: a spec as TOML, and its vocabularies as bytes. docs/spec-format.md defines it."""

import hashlib
import re
import struct
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np

from sparsefeed.arrow.buffers import stored_text
from sparsefeed.arrow.building import arrow_texts
from sparsefeed.columns.cells.nesting import ranks
from sparsefeed.errors import BadType, ParseError
from sparsefeed.io.locations import public_url
from sparsefeed.io.output import open_output
from sparsefeed.io.sources import find_sources
from sparsefeed.spec import toml
from sparsefeed.spec.tokens import Tokens

Restored = TypeVar("Restored")

VERSION = 1

_MAGIC = b"sparsefeed spec "
_FIRST_LINE = re.compile(rb"sparsefeed spec (\d{1,9})\n")
_SIZES = struct.Struct("<QQ")  # of the whole file, and of its TOML
_LENGTH = np.dtype("<u4")
_DIGEST_BYTES = 32


def write(target: object, sections: Iterable[bytes | memoryview]) -> None:
    with open_output(target, sync=True) as output:
        for section in sections:
            output.write(section)


def load(source: object, restore: Callable[[toml.Table, list[str]], Restored]) -> Restored:
    """`restore(arguments, learned)` for a saved spec or a TOML file, with the file's name in any error."""
    files = find_sources(source)
    if len(files) != 1:
        raise ValueError(f"a spec is one file, but {public_url(str(source))!r} names {len(files)}")
    with files[0].open() as stream:
        data = stream.read()
    try:
        return restore(*_contents(data))
    except ParseError as error:
        error.source = files[0].name
        raise
    except (BadType, ValueError) as error:
        raise ParseError(error.args[0], source=files[0].name) from None


def _contents(data: bytes) -> tuple[toml.Table, list[str]]:
    """The arguments of `Spec`, and the features whose options were learned."""
    if is_saved(data):
        document, learned = unpack(data)
        return toml.to_arguments(document), learned
    document = toml.parse(data)
    arguments = toml.to_arguments(document)
    # TOML has learned tokens as if they were given, which no tokens cannot be.
    empty = [name for name, table in document["features"].items() if toml.core(table).get("tokens") == []]
    return arguments, empty


def is_saved(data: bytes) -> bool:
    return bool(data) and _MAGIC.startswith(data[: len(_MAGIC)])


def pack(arguments: Mapping[str, Any], learned: Collection[str]) -> list[bytes | memoryview]:
    """The sections of the file, in order. An option that holds `Tokens` goes into sections of its own."""
    features = dict(arguments["features"])
    vocabularies = {}
    sections: list[bytes | memoryview] = []
    for name, feature in features.items():
        tokens = feature.core.options().get("tokens")
        if isinstance(tokens, Tokens):
            offsets, text = stored_text(tokens.array)
            features[name] = feature.replace({"tokens": None})
            vocabularies[name] = {"learned": name in learned, "size": len(tokens), "bytes": len(text)}
            sections += [np.diff(offsets).astype(_LENGTH).view(np.uint8).data, text.data]
    others = [name for name in features if name in learned and name not in vocabularies]
    document = {**arguments, "features": features, "vocabularies": vocabularies, "learned": others or None}
    description = toml.render(document, defaults=True).encode()
    first_line = b"%s%d\n" % (_MAGIC, VERSION)
    size = len(first_line) + _SIZES.size + len(description) + sum(map(len, sections)) + _DIGEST_BYTES
    sections = [first_line, _SIZES.pack(size, len(description)), description, *filter(len, sections)]
    digest = hashlib.sha256()
    for section in sections:
        digest.update(section)
    return [*sections, digest.digest()]


class _Vocabulary(msgspec.Struct):
    learned: bool
    size: Annotated[int, msgspec.Meta(ge=0)]
    bytes: Annotated[int, msgspec.Meta(ge=0)]


def unpack(data: bytes) -> tuple[toml.Table, list[str]]:
    """The parsed TOML with each vocabulary among its feature's options, and the names of learned ones."""
    start, length = _checked(data)
    at = start + length
    try:
        document = toml.parse(data[start:at])
        learned = msgspec.convert(document.pop("learned", []), list[str])
        vocabularies = msgspec.convert(document.pop("vocabularies", {}), dict[str, _Vocabulary])
        features = document["features"] = msgspec.convert(document["features"], dict[str, dict[str, object]])
        for name, listed in vocabularies.items():
            toml.core(features[name])["tokens"] = _tokens(data, at, listed)
            at += listed.size * _LENGTH.itemsize + listed.bytes
            if listed.learned:
                learned.append(name)
        if at != len(data) - _DIGEST_BYTES:
            raise ValueError
    except (KeyError, ValueError, msgspec.ValidationError):
        raise _damaged("its parts do not fit together") from None
    return document, learned


def _tokens(data: bytes, at: int, listed: _Vocabulary) -> Tokens:
    lengths = np.frombuffer(data, _LENGTH, listed.size, at)
    text = np.frombuffer(data, np.uint8, listed.bytes, at + lengths.nbytes)
    offsets = ranks(lengths)
    if offsets[-1] != len(text):
        raise ValueError
    return Tokens(arrow_texts(offsets, text, binary=True))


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
    digest = hashlib.sha256(memoryview(data)[:-_DIGEST_BYTES]).digest()
    if len(data) > size or digest != data[-_DIGEST_BYTES:]:
        raise _damaged("its checksum does not match")
    return first_line.end() + _SIZES.size, length


def _damaged(sign: str) -> ParseError:
    return ParseError(f"this saved spec is damaged: {sign}; copy or save it again")
