"""An ordinary column of one row group, decoded by our own kernels. Any thread may take any block of it.

What comes out is Arrow's, so the kinds read it as they read a table in memory. But texts, and numbers that
repeat, keep their dictionary, which all blocks share.
"""

import bisect
import functools
import zlib
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from sparsefeed.arrow.buffers import is_plain_text, viewless
from sparsefeed.arrow.building import TEXT_TYPES, list_type
from sparsefeed.arrow.coded import NUMBER_TYPES
from sparsefeed.columns.cells.dictionaries import share
from sparsefeed.columns.cells.nesting import ranks
from sparsefeed.kernels.formats import parquet_headers as headers
from sparsefeed.kernels.formats.parquet_headers import BODY, CHECKSUM, CODED, COUNT, FIRST, SIZE, list_pages
from sparsefeed.kernels.formats.parquet_pages import find_rows, read_cells, read_levels, read_values
from sparsefeed.kernels.text.spans import MARGIN
from sparsefeed.runtime.compile import Array
from sparsefeed.runtime.memory import INT32, INT64, empty, readonly

if TYPE_CHECKING:
    import pyarrow.parquet as pq

# With its other codecs, PyArrow does not tell if a page gave fewer bytes than its header says.
CODECS = {"UNCOMPRESSED": headers.UNCOMPRESSED, "SNAPPY": headers.SNAPPY, "ZSTD": headers.ZSTD}
ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"}  # the last two for levels

_INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.uint8(), pa.uint16(), pa.uint32()]
_SIZES = {("INT32", kind.id): 4 for kind in _INTEGERS} | {("BYTE_ARRAY", kind.id): 0 for kind in TEXT_TYPES}
_SIZES |= {("INT64", pa.int64().id): 8, ("INT64", pa.uint64().id): 8}
_SIZES |= {("FLOAT", pa.float32().id): 4, ("DOUBLE", pa.float64().id): 8}
_SMALL = {pa.large_string().id: pa.string(), pa.large_binary().id: pa.binary()}
_USES = 4  # of each entry on average, for which a dictionary of numbers is kept
_TOP_LEVEL = 7
_USUAL_PAGES = 64
_NO_BYTES, _NO_CODES, _NO_BOUNDS = np.empty(0, np.uint8), np.empty(0, np.uint32), np.empty(0, INT32)
_codec = functools.cache(pa.Codec)
_CODE_TYPE = pa.int32()


class Unusual(Exception):
    """A chunk is damaged, or stored in a rare way. PyArrow can tell which."""


class Leaf(NamedTuple):
    """How the values of an ordinary column are stored."""

    kind: pa.DataType  # of a single value
    size: int  # of a stored number, or 0 for text
    top: int  # the definition level of a value that is there
    lists: pa.DataType | None
    is_kept: bool  # whether it reaches the user, so that its type counts

    @classmethod
    def of(cls, kind: pa.DataType, column: "pq.ColumnSchema", is_kept: bool) -> "Leaf | None":
        lists = kind if type(kind) in (pa.ListType, pa.LargeListType) else None
        kind = kind if lists is None else kind.value_type
        if isinstance(kind, pa.DictionaryType) and is_plain_text(kind.value_type):
            kind = kind.value_type
        size = _SIZES.get((column.physical_type, kind.id))
        top = column.max_definition_level
        if size is None or top > _TOP_LEVEL or column.max_repetition_level != (lists is not None):
            return None
        if not size:
            kind = viewless(kind) if is_kept else _SMALL[TEXT_TYPES[kind].id]
        return cls(kind, size, top, lists, is_kept)


class Chunk:
    """`cuts` are the rows at which blocks start, and the end of the last.

    A page is opened, which is to decompress it and read its levels, by the block that it lies in. Those that
    blocks share are opened here. So are all pages of lists, since only their levels tell where rows start.
    """

    def __init__(
        self, leaf: Leaf, data: pa.Buffer, footer: "pq.ColumnChunkMetaData", rows: int, cuts: list[int]
    ) -> None:
        self.leaf = leaf
        self.data = data
        self.bytes = readonly(np.frombuffer(data, np.uint8))
        self.codec = footer.compression
        slots = footer.num_values
        table = self._listed(slots, footer.total_uncompressed_size)
        self.dictionary_page, self.pages = table[0], table[1:]
        self.firsts = [*self.pages[:, FIRST].tolist(), slots]
        self.levels = empty(slots, np.uint8) if leaf.top else _NO_BYTES
        self.held = self._decompressed(table[:1])
        self.dictionary = self._dictionary(table[:1])
        if leaf.lists is not None:
            repeats = empty(slots, np.uint8)
            self._open(self.pages, repeats)
            self.row_slots = empty(rows + 1, INT32)
            _demand(find_rows(repeats, self.row_slots) == rows and self.row_slots[0] == 0)
            self.row_slots[rows] = slots
            return
        for cut in cuts:
            number = bisect.bisect(self.firsts, cut) - 1
            if self.firsts[number] < cut:
                self._open(self.pages[number : number + 1], _NO_BYTES)

    def rows(self, start: int, stop: int) -> pa.Array:
        """From one of the cuts to the next."""
        lists, top = self.leaf.lists, self.leaf.top
        if lists is None:
            return self._cells(start, stop, stop - start, self.levels[start:stop])
        slots = self.row_slots[start : stop + 1]
        item_level = top - lists.value_field.nullable
        row_levels = self.levels.take(slots[:-1])
        offsets = slots - slots[0]
        valid = None
        if row_levels.min() < item_level:  # a list without items takes a slot too
            offsets -= ranks(row_levels < item_level)
            valid = pa.py_buffer(np.packbits(row_levels >= item_level - 1, bitorder="little"))
        levels = self.levels[slots[0] : slots[-1]]
        has_null_items = item_level < top and (levels == item_level).any()
        levels = levels[levels >= item_level] if has_null_items else _NO_BYTES
        items = self._cells(int(slots[0]), int(slots[-1]), int(offsets[-1]), levels)
        is_large = isinstance(lists, pa.LargeListType)
        buffers = [valid, pa.py_buffer(offsets.astype(INT64) if is_large else offsets)]
        return pa.Array.from_buffers(list_type(lists, items.type), stop - start, buffers, children=[items])

    def _listed(self, slots: int, most_bytes: int) -> Array:
        codec, has_lists = CODECS[self.codec], self.leaf.lists is not None
        count = _USUAL_PAGES
        while True:
            table = np.zeros((count, headers.COLUMNS), INT64)
            count = list_pages(self.bytes, codec, slots, most_bytes, self.leaf.top, has_lists, table)
            _demand(count > 0)
            if count <= len(table):
                return table[:count]

    def _decompressed(self, pages: Array) -> list[pa.Buffer]:
        """The bodies that had to be made. The pages point to them, so they must be kept for as long."""
        bodies = []
        for number, (start, stop, checksum, packed, body, size, *_) in enumerate(pages.tolist()):
            if checksum >= 0:
                _demand(zlib.crc32(self.data.slice(start, stop - start)) == checksum)
                pages[number, CHECKSUM] = -1
            if not body:
                bodies.append(_codec(self.codec).decompress(self.data.slice(packed, stop - packed), size))
                pages[number, BODY] = bodies[-1].address
        return bodies

    def _open(self, pages: Array, repeats: Array) -> None:
        """For all blocks. Nothing is done twice for a page."""
        self.held += self._decompressed(pages)
        _demand(read_levels(self.bytes, pages, self.leaf.top, self.levels, repeats))

    def _dictionary(self, page: Array) -> pa.Array | None:
        """Its entries, if the codes are kept."""
        leaf = self.leaf
        size, entries = page.item(SIZE), page.item(COUNT)
        _demand(entries * (leaf.size or 4) <= size)
        repeats = 0 < _USES * entries <= self.firsts[-1]
        if leaf.size and (leaf.is_kept or leaf.kind not in NUMBER_TYPES or not repeats):
            return None
        page[0, CODED] = False
        out = empty(size + 2 * MARGIN, np.uint8)
        bounds = empty(entries + 1, INT32)
        bounds[0] = MARGIN
        _demand(
            read_values(page, _NO_BYTES, (0, entries, 0), page[0], leaf.size, _NO_CODES, bounds, out) >= 0
        )
        self.entries = bounds, out
        if not leaf.size:  # numbers are still looked up in a block that has some without a code
            self.held = []
        return self._array(entries, None, bounds, out, is_shared=True)

    def _cells(self, start: int, stop: int, count: int, levels: Array) -> pa.Array:
        """The `count` cells of these slots. Their `levels` may be left out if none is null."""
        _demand(len(levels) in (0, count))
        first, last = bisect.bisect(self.firsts, start) - 1, bisect.bisect_left(self.firsts, stop)
        pages = self.pages[first:last].copy()
        bodies = self._decompressed(pages)

        size = self.leaf.size
        coded = pages[:, CODED].tolist()
        gives_codes = self.dictionary is not None and (all(coded) if size else any(coded))
        codes = empty(stop - start + 1, np.uint32) if any(coded) else _NO_CODES
        bounds, out = _NO_BOUNDS, _NO_BYTES
        if not size and not all(coded):
            bounds, out = self._room_for_texts(stop - start, sum(pages[:, SIZE].tolist()), gives_codes)
        elif not gives_codes:
            out = empty(size * (stop - start + 1), np.uint8)
        valid = np.empty((len(levels) + 7) // 8, np.uint8)
        stored = self.bytes, pages, self.levels, (start, stop, self.leaf.top), self.dictionary_page, size
        found = read_cells(*stored, codes, bounds, out, levels, valid)
        _demand(found == count or 0 <= found < len(levels))
        del bodies

        bitmap = pa.py_buffer(valid) if found < count else None
        if not gives_codes:
            return self._array(count, bitmap, bounds, out, count - found)
        dictionary = self.dictionary
        if len(bounds) and found:
            entries = max(self.dictionary_page.item(COUNT), int(codes[:count].max()) + 1)
            dictionary = self._array(entries, None, bounds, out, is_shared=True)
        kind, buffers = pa.dictionary(_CODE_TYPE, self.leaf.kind), [bitmap, pa.py_buffer(codes)]
        return pa.DictionaryArray.from_buffers(kind, count, buffers, dictionary, count - found)

    def _room_for_texts(self, slots: int, size: int, has_codes: bool) -> tuple[Array, Array]:
        """A writer gives up a dictionary that grows large. The block in which it did extends a copy."""
        if not has_codes:
            bounds = empty(slots + 1, INT32)
            bounds[0] = MARGIN
            return bounds, empty(size + 2 * MARGIN, np.uint8)
        known, text = self.entries
        bounds, out = empty(len(known) + slots, INT32), empty(len(text) + size, np.uint8)
        bounds[: len(known)] = known
        out[: len(text)] = text
        return bounds, out

    def _array(
        self,
        count: int,
        valid: pa.Buffer | None,
        bounds: Array,
        out: Array,
        nulls: int = 0,
        is_shared: bool = False,
    ) -> pa.Array:
        kind, size = self.leaf.kind, self.leaf.size
        if not size:
            parts = [bounds[: count + 1].astype(INT64) if kind.id in _SMALL else bounds, out]
        elif kind.byte_width < size:
            parts = [out[: size * count].view(INT32).astype(f"i{kind.byte_width}")]
        else:
            parts = [out]
        array = pa.Array.from_buffers(kind, count, [valid, *map(pa.py_buffer, parts)], nulls)
        if is_shared:
            share(array, parts[0])
        return array


def _demand(is_ordinary: object) -> None:
    if not is_ordinary:
        raise Unusual
