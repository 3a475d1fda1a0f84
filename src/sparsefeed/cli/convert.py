"""`sparsefeed convert`."""

from typing import Annotated, Literal

from typer import Argument, Option

from sparsefeed.cli import options
from sparsefeed.cli.display import counted, may_show_progress, show_written
from sparsefeed.formats import FORMATS
from sparsefeed.libsvm.dialects import Entries, is_text


@options.reads_libsvm
def convert(
    source: Annotated[str, Argument(metavar="IN", help="A path, glob, folder or URL; - is a pipe.")],
    target: Annotated[str, Argument(metavar="OUT", help="It appears whole or not at all, and may be IN.")],
    form: options.From = None,
    to: Annotated[options.Form | None, Option(help="The output's form.  [default: by extension]")] = None,
    to_index_base: options.ToIndexBase = 0,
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
    as_json: options.AsJson = False,
    on_error: options.OnError = "raise",
    **reading: object,
) -> None:
    """Convert between LIBSVM, .npz and Parquet.

    No digit, qid, weight, field or comment is lost, and entries keep their order, unless a flag asks for it.

    \b
    Examples:
      sparsefeed convert train.svm train.npz --dtype float32
      sparsefeed convert from_spark.svm zero_based.svm.gz --index-base 1
      sparsefeed convert train.parquet - --to-index-base 1 --sort --drop comments
    """
    from sparsefeed.libsvm.convert import conversion

    format = FORMATS[to] if to else conversion.target_format(target)
    if on_error == "skip":
        reading["on_error"] = on_error
    totals = conversion.convert(
        options.sources_of([source], target, in_place=True),
        options.target_of(target, is_text(format)),
        format,
        reading,
        form=form,
        to_index_base=to_index_base,
        to_entries=to_entries,
        header=header,
        duplicates=duplicates or ("error" if sort else "keep"),
        drop=drop or (),
        progress=may_show_progress(target),
    )
    show_written(target, vars(totals), as_json, f"Wrote {counted(totals.rows, 'row')} to {{}}")
