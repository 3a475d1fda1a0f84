"""Seeded inputs of about `MEGABYTES` each."""

import numpy as np
import polars as pl
import pyarrow as pa

from benchmarks.harness import MEGABYTES, generated

WIDTH = 2**20
VALUES = {
    "short floats": lambda rng, count: pl.Series(rng.normal(size=count).round(4)),
    "8-digit floats": lambda rng, count: pl.Series(rng.random(count, np.float32)),
    "signed decimals": lambda rng, count: pl.Series(rng.normal(0, 30, count).round(3)),
    "all ones": lambda rng, count: pl.Series(np.ones(count, np.int8)),
    "17-digit floats": lambda rng, count: pl.Series(rng.normal(size=count)),
    "exponents": lambda rng, count: pl.Series([f"{v:e}" for v in rng.lognormal(0, 8, 10**5)]).sample(
        count, with_replacement=True, seed=0
    ),
}


def joined(items, lengths, separator):
    """Cells that each join the next `lengths[i]` items."""
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    lists = pa.LargeListArray.from_arrays(offsets, items.to_arrow())
    return pl.Series(lists).list.join(separator)


def cached(name, make):
    """The large Arrow string array from `make(rows)`, with as many rows as it takes."""

    def write(path):
        rows = int(2000 * MEGABYTES * 1e6 / make(2000).str.len_bytes().sum())
        make(rows).to_frame("cells").write_ipc(path, compat_level=pl.CompatLevel.oldest())

    path = generated(f"{name}.arrow".replace(" ", "-"), write)
    return pa.ipc.open_file(pa.OSFile(str(path))).read_all()["cells"].combine_chunks()


def pairs(rows, values, longest, separator, entry="{}:{}", width=WIDTH):
    """Rows of 1 to `longest` entries, whose indices rise."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, longest + 1, rows)
    steps = np.cumsum(rng.integers(1, width // longest, lengths.sum()), dtype=np.uint64)
    indices = steps - np.repeat(np.append(np.uint64(0), steps[np.cumsum(lengths)[:-1] - 1]), lengths)
    columns = [pl.Series(indices), VALUES[values](rng, len(indices))][: entry.count("{}")]
    return joined(pl.select(pl.format(entry, *map(pl.lit, columns))).to_series(), lengths, separator)


def key_values(values="short floats"):
    return cached(f"pairs {values}", lambda rows: pairs(rows, values, 20, ","))


def libsvm_lines(name, values="short floats", label="{}", tail="", longest=60, **entries):
    """`label` and `tail` may use the row's class and its query, in that order."""

    def make(rows):
        parts = [pl.lit(pl.Series(part)) for part in (np.arange(rows) * 7 % 11 % 2, np.arange(rows) // 20)]
        head = pl.format(label, *parts[: label.count("{}")])
        return pl.select(head + " " + pl.lit(pairs(rows, values, longest, " ", **entries)) + tail).to_series()

    return cached(f"lines {name}", make)


def libsvm_file(name, **options):
    def write(path):
        frame = pl.Series(libsvm_lines(name, **options)).to_frame()
        frame.write_csv(path, include_header=False, quote_style="never")

    return generated(f"{name}.svm".replace(" ", "-"), write)


def tenfold_libsvm_file():
    text = libsvm_file("short floats")
    return generated("tenfold.svm", lambda path: path.write_bytes(text.read_bytes() * 10))


def tags(shortest=2, longest=24, separator="|", alphabet="abcdefghijklmnopqrstuvwxyz_0123456789", most=12):
    """Cells of 1 to `most` tokens, drawn from 100,000."""

    def make(rows):
        rng = np.random.default_rng(0)
        sizes = rng.integers(shortest, longest + 1, 10**5)
        letters = pl.Series(list(alphabet)).gather(rng.integers(0, len(alphabet), sizes.sum()))
        lengths = rng.integers(1, most + 1, rows)
        return joined(
            joined(letters, sizes, "").gather(rng.integers(0, 10**5, lengths.sum())), lengths, separator
        )

    return cached(
        f"tags {shortest} {longest} {most} {separator.encode().hex()} {alphabet[0].encode().hex()}", make
    )
