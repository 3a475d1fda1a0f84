"""The one table of file formats. It imports nothing heavy: a format's modules load when it is used."""

from typing import NamedTuple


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
    advice: str = "load it, and pass the table"  # for a format without a reader


_EXPORT = "sparsefeed.spec.export"
_JSON_READER = "sparsefeed.tables.json_lines"
_ZIP_BYTES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TEXT_FORM = "sparsefeed.libsvm.convert.text_form"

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
    Format("libsvm", "LIBSVM", (".svm", ".libsvm", ".svmlight", ".txt"), writer=_EXPORT, libsvm=_TEXT_FORM),
    Format("ffm", "libffm", (".ffm", ".libffm"), writer=_EXPORT, libsvm=_TEXT_FORM),
    Format("npz", "an .npz archive", (".npz",), writer=_EXPORT, libsvm="sparsefeed.libsvm.convert.npz_form"),
    Format("zip", "a spreadsheet or a zip archive", (".zip", ".xlsx"), _ZIP_BYTES, advice="save it as CSV"),
    Format("tar", "a tar archive", (".tar", ".tgz"), advice="unpack it, and read the files in it"),
    Format("7z", "a 7z archive", (".7z",)),
    Format("lz4", "LZ4", (".lz4",)),
    Format("feather", "Feather", (".arrow", ".feather"), (b"ARROW1",)),
    Format("orc", "ORC", (".orc",), (b"ORC\n",)),
    Format("avro", "Avro", (".avro",), (b"Obj\x01",)),
    Format("npy", "a NumPy array", (".npy",)),
    Format("hdf5", "HDF5", (".h5",)),
    Format("pickle", "a pickle", (".pkl",)),
    # A name's last suffix may be one of these, and the one before it is then that of the data.
    Format("gzip", "gzip", (".gz", ".gzip"), (b"\x1f\x8b",)),
    Format("bzip2", "bzip2", (".bz2", ".bzip2"), (b"BZh91AY",)),
    Format("xz", "xz", (".xz",), (b"\xfd7zXZ",)),
    Format("zstd", "zstd", (".zst", ".zstd"), (b"\x28\xb5\x2f\xfd",)),
]
FORMATS = {format.name: format for format in _FORMATS}
COMPRESSIONS = ("gzip", "bzip2", "xz", "zstd")


def by_suffix(suffix: str) -> Format | None:
    """`suffix` is in lower case, with its dot."""
    for format in FORMATS.values():
        if suffix in format.suffixes:
            return format
    return None


def by_first_bytes(start: bytes) -> Format | None:
    return next((format for format in FORMATS.values() if start.startswith(format.first_bytes)), None)
