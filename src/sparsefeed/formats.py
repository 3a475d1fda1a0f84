"""The one table of file formats. It imports nothing heavy: a format's modules load when it is used."""

import contextlib
import zlib
from typing import NamedTuple

FIRST_BYTES = 512  # enough to tell a format by, also under compression


class Format(NamedTuple):
    """A format without modules is listed so that a message can call it by its name."""

    name: str
    title: str
    suffixes: tuple[str, ...]
    first_bytes: tuple[bytes, ...] = ()
    reader: str = ""  # the module whose `Reader`, a `tables.table_reader.TableReader`, reads it as a table
    writer: str = ""  # the module that writes a spec's batches in it
    libsvm: str = ""  # the module that reads and writes LIBSVM data in it
    is_text: bool = False  # then other formats' first bytes overrule its suffix
    random_access: bool = False  # whether its reader jumps about in the file
    is_compression: bool = False  # then the suffix before its own is that of the data
    binary_starts: tuple[bytes, ...] = ()  # first bytes that a table's text might start with too
    advice: str = "load it, and pass the table"  # for a format without a reader


_EXPORT = "sparsefeed.spec.export"
_JSON_READER = "sparsefeed.tables.json_lines"
_ZIP_BYTES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TEXT_FORM = "sparsefeed.libsvm.convert.text_form"
_BZIP2_BYTES = tuple(b"BZh%d1AY" % level for level in range(1, 10))
_QUERY = "pass a query on it, or a function that gives its tables"
_NO_TABLE = "name a file that holds a table"
_UNPACK = "unpack it, and read the files in it"


def _compression(name: str, title: str, suffixes: str, *first_bytes: bytes) -> Format:
    advice = "decompress it, or use gzip, bzip2, xz or zstd instead"
    return Format(name, title, tuple(suffixes.split()), first_bytes, is_compression=True, advice=advice)


_FORMATS = [
    Format("csv", "CSV", (".csv", ".tsv"), reader="sparsefeed.tables.csv", is_text=True),
    Format("json", "JSON Lines", (".jsonl", ".ndjson", ".json"), (b'{"',), _JSON_READER, is_text=True),
    Format(
        "parquet",
        "Parquet",
        (".parquet", ".parq", ".pq"),
        (b"PAR1\x15",),
        reader="sparsefeed.tables.parquet",
        writer=_EXPORT,
        libsvm="sparsefeed.libsvm.convert.parquet_form",
        random_access=True,
    ),
    Format(
        "arrow",
        "Arrow IPC",
        (".arrow", ".feather", ".ipc", ".arrows"),
        (b"ARROW1\0", b"\xff\xff\xff\xff"),
        reader="sparsefeed.tables.arrow_ipc",
        random_access=True,
    ),
    Format(
        "orc", "ORC", (".orc",), reader="sparsefeed.tables.orc", random_access=True, binary_starts=(b"ORC",)
    ),
    Format("libsvm", "LIBSVM", (".svm", ".libsvm", ".svmlight", ".txt"), writer=_EXPORT, libsvm=_TEXT_FORM),
    Format("ffm", "libffm", (".ffm", ".libffm"), writer=_EXPORT, libsvm=_TEXT_FORM),
    Format("npz", "an .npz archive", (".npz",), writer=_EXPORT, libsvm="sparsefeed.libsvm.convert.npz_form"),
    Format(
        "tfrecord",
        "TFRecord",
        (".tfrecord", ".tfrecords", ".tfrec"),
        reader="sparsefeed.tables.tfrecord",
        writer="sparsefeed.spec.export_tfrecord",
    ),
    Format("zip", "a spreadsheet or a zip archive", (".zip", ".xlsx"), _ZIP_BYTES, advice="save it as CSV"),
    Format("tar", "a tar archive", (".tar", ".tgz", ".tbz2", ".txz"), advice=_UNPACK),
    Format("7z", "a 7z archive", (".7z",), (b"7z\xbc\xaf",), advice=_UNPACK),
    Format("rar", "a RAR archive", (".rar",), (b"Rar!\x1a",), advice=_UNPACK),
    Format("avro", "Avro", (".avro",), (b"Obj\x01",)),
    Format("npy", "a NumPy array", (".npy",), (b"\x93NUMPY",)),
    Format("hdf5", "HDF5", (".h5", ".hdf5"), (b"\x89HDF",)),
    Format("pickle", "a pickle", (".pkl", ".pickle"), (b"\x80\x04\x95", b"\x80\x05\x95")),
    Format("sqlite", "an SQLite database", (".sqlite",), (b"SQLite format 3\0",), advice=_QUERY),
    Format("duckdb", "a DuckDB database", (".duckdb",), advice=_QUERY),
    Format("feather1", "Feather of version 1", (), binary_starts=(b"FEA1",)),
    Format("seq", "a Hadoop SequenceFile", (), (b"SEQ\x06",)),
    Format("pdf", "a PDF document", (".pdf",), (b"%PDF-",), advice=_NO_TABLE),
    Format("picture", "a picture", (".png", ".jpg"), (b"\x89PNG", b"\xff\xd8\xff"), advice=_NO_TABLE),
    _compression("gzip", "gzip", ".gz .gzip", b"\x1f\x8b"),
    _compression("bzip2", "bzip2", ".bz2 .bzip2", *_BZIP2_BYTES),
    _compression("xz", "xz", ".xz", b"\xfd7zXZ"),
    _compression("zstd", "zstd", ".zst .zstd", b"\x28\xb5\x2f\xfd"),
    _compression("snappy", "Snappy", ".snappy .sz", b"\xff\x06\0\0sNaPpY", b"\x82SNAPPY"),
    _compression("lz4", "LZ4", ".lz4", b"\x04\x22\x4d\x18", b"\x02\x21\x4c\x18"),
    _compression("deflate", "zlib", ".zlib .zz .deflate", b"x\x9c", b"x\xda"),
    _compression("lzo", "LZO", ".lzo .lzop .lzo_deflate", b"\x89LZO"),
    _compression("brotli", "Brotli", ".br .brotli"),
    _compression("compress", "Unix compress (.Z)", ".z", b"\x1f\x9d"),
    _compression("lzma", "LZMA", ".lzma", b"]\0\0"),
    _compression("lzip", "lzip", ".lz", b"LZIP\x01"),
]
FORMATS = {format.name: format for format in _FORMATS}
COMPRESSIONS = ("gzip", "deflate", "bzip2", "xz", "zstd")  # those that are read and written


def by_suffix(suffix: str) -> Format | None:
    """`suffix` is in lower case, with its dot."""
    return next((format for format in FORMATS.values() if suffix in format.suffixes), None)


def by_first_bytes(start: bytes) -> Format | None:
    if _is_tfrecord(start):  # it starts with a length, which may look like anything
        return FORMATS["tfrecord"]
    if not start[:2].strip(b"+-0123456789 .,"):  # no format starts like a label, and many lines ask
        return None
    return next((format for format in FORMATS.values() if start.startswith(format.first_bytes)), None)


def by_binary_start(start: bytes) -> Format | None:
    """For bytes that are known not to be text."""
    return next((format for format in FORMATS.values() if start.startswith(format.binary_starts)), None)


def wrapper_of(start: bytes) -> Format | None:
    """The compression of a TFRecord file, which TensorFlow writes under any name."""
    if start.startswith(b"\x1f\x8b"):
        name = "gzip"
    elif len(start) > 1 and start[0] & 0x8F == 8 and int.from_bytes(start[:2]) % 31 == 0:  # RFC 1950
        name = "deflate"
    else:
        return None
    return None if _is_frame(start) else FORMATS[name]


def _is_tfrecord(start: bytes) -> bool:
    if not wrapper_of(start):
        return _is_frame(start)
    inflater = zlib.decompressobj(wbits=47)  # either wrapper
    with contextlib.suppress(zlib.error):
        header = inflater.decompress(start, 12)
        return _is_frame(header) if header else inflater.eof  # a job's writers may have had no records
    return False


def _is_frame(start: bytes) -> bool:
    """Whether it starts with a length and its masked CRC32C. Here, no kernel may be loaded to tell."""
    if start[6:8] != b"\0\0":
        return False
    state = int.from_bytes(start[:8], "little") ^ 0xFFFFFFFF
    for _ in range(64):
        state = state >> 1 ^ (state & 1) * 0x82F63B78
    crc = state ^ 0xFFFFFFFF
    return start[8:12] == (((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32).to_bytes(4, "little")
