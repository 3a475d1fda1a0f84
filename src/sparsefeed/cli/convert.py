"""`sparsefeed convert`."""

import dataclasses
from typing import Annotated, Any, Literal

from typer import Argument, Option

from sparsefeed.cli.display import may_show_progress, show_written
from sparsefeed.cli.options import (
    AsJson,
    Form,
    From,
    OnError,
    ToIndexBase,
    reads_libsvm,
    sources_of,
    target_of,
)
from sparsefeed.libsvm.dialects import Entries

_NOT_WRITTEN = (
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".npy",
    ".arrow",
    ".feather",
    ".h5",
    ".pkl",
    ".xlsx",
    ".zip",
)


@reads_libsvm
def convert(
    source: Annotated[str, Argument(metavar="IN", help="A path, glob, folder or URL; - is a pipe.")],
    target: Annotated[str, Argument(metavar="OUT", help="It appears whole or not at all, and may be IN.")],
    form: From = None,
    to: Annotated[Form | None, Option(help="The output's form.  [default: by extension]")] = None,
    to_index_base: ToIndexBase = 0,
    to_entries: Annotated[Entries | None, Option(help="The entries written.  [default: as read]")] = None,
    header: Annotated[
        bool | None, Option(help="Start multi-label text with 'rows features labels'.  [default: as read]")
    ] = None,
    sort: Annotated[bool, Option("--sort", help="Sort each row by index, as most readers demand.")] = False,
    duplicates: Annotated[
        Literal["sum", "first", "last", "error"] | None, Option(help="Sort, and merge repeated indices so.")
    ] = None,
    drop: Annotated[
        list[str] | None,
        Option(
            metavar="PART", help="Leave out labels, weights, qid, fields, values or comments. May repeat."
        ),
    ] = None,
    as_json: AsJson = False,
    on_error: OnError = "raise",
    **reading: Any,
) -> None:
    """Convert between LIBSVM, .npz and Parquet.

    No digit, qid, weight, field or comment is lost, and entries keep their order, unless a flag asks for it.

    \b
    Examples:
      sparsefeed convert train.svm train.npz --dtype float32
      sparsefeed convert from_spark.svm zero_based.svm.gz --index-base 1
      sparsefeed convert train.parquet - --to-index-base 1 --sort --drop comments
    """
    from sparsefeed.io.compression import split_extension
    from sparsefeed.libsvm.convert import conversion
    from sparsefeed.libsvm.convert.any_form import form_of

    suffix = split_extension(target)[0]
    if to is None and suffix in _NOT_WRITTEN:
        raise ValueError(f"convert writes LIBSVM text, .npz and .parquet, not {suffix}")
    if to is None and suffix in (".ffm", ".libffm"):
        to_entries = to_entries or "ffm"
    reading |= {"on_error": on_error} if on_error == "skip" else {}
    totals = conversion.convert(
        sources_of([source]),
        target_of(target, to or form_of(suffix)),
        to or form_of(suffix),
        form=form,
        to_index_base=to_index_base,
        to_entries=to_entries,
        header=header,
        duplicates=duplicates or ("error" if sort else "keep"),
        drop=drop or (),
        progress=may_show_progress(target),
        **reading,
    )
    show_written(target, dataclasses.asdict(totals), as_json)
