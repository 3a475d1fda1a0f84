"""ORC files, through PyArrow."""

import pyarrow as pa
from pyarrow.orc import ORCFile

from sparsefeed.tables.nested import holders
from sparsefeed.tables.segments import SegmentReader, Segments


class Reader(SegmentReader):
    title = "ORC"

    def segments(self, file: pa.NativeFile) -> Segments:
        orc = ORCFile(file)
        names = holders(self.wanted, orc.schema.names) or orc.schema.names[:1]  # no columns give no rows
        are_plain = not any("." in name or "`" in name for name in names)  # ORC's own syntax for fields
        return Segments(orc.schema, orc.nstripes, lambda n: orc.read_stripe(n, names if are_plain else None))
