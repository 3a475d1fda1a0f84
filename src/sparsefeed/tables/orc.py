"""ORC files, through PyArrow."""

import pyarrow as pa
from pyarrow.orc import ORCFile

from sparsefeed.errors import ParseError
from sparsefeed.tables.nested import holders
from sparsefeed.tables.segments import SegmentReader, Segments

_OUT_OF_RANGE = "out of range for nanosecond"  # PyArrow's words
_FAR_TIME = (
    "a timestamp is outside the years 1677 to 2262, beyond which PyArrow reads none from ORC; store the "
    "column as dates or text, or the table as Parquet"
)


class Reader(SegmentReader):
    title = "ORC"

    def segments(self, file: pa.NativeFile) -> Segments:
        orc = ORCFile(file)
        names = holders(self.wanted, orc.schema.names) or orc.schema.names[:1]  # no columns give no rows
        are_plain = not any("." in name or "`" in name for name in names)  # ORC's own syntax for fields

        def read(number: int) -> pa.RecordBatch:
            try:
                return orc.read_stripe(number, names if are_plain else None)
            except pa.ArrowInvalid as error:
                if _OUT_OF_RANGE not in str(error):
                    raise
                column = next((name for name in names if _is_out_of_range(orc, number, name)), None)
                raise ParseError(_FAR_TIME, column=column) from None

        return Segments(orc.schema, orc.nstripes, read)


def _is_out_of_range(orc: ORCFile, stripe: int, name: str) -> bool:
    try:
        orc.read_stripe(stripe, [name])
    except (pa.ArrowException, OSError) as error:
        return _OUT_OF_RANGE in str(error)
    return False
