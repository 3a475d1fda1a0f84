"""`sparsefeed transform`."""

from typing import Annotated, Literal

from typer import Option

from sparsefeed.cli.display import may_show_progress, show_written
from sparsefeed.cli.options import (
    AsJson,
    OnError,
    SpecFile,
    Tables,
    Threads,
    ToIndexBase,
    spec_and_sources,
    target_of,
)
from sparsefeed.io.locations import PARQUET_SUFFIXES

_FORMS = {
    **dict.fromkeys(PARQUET_SUFFIXES, "parquet"),
    **dict.fromkeys((".svm", ".libsvm", ".svmlight", ".txt"), "libsvm"),
    **dict.fromkeys((".ffm", ".libffm"), "ffm"),
    ".npz": "npz",
}


def transform(
    spec: SpecFile,
    tables: Tables,
    output: Annotated[
        str,
        Option("--output", "-o", metavar="OUT", help="Ends in .parquet, .svm, .ffm or .npz; - is a pipe."),
    ],
    to: Annotated[
        Literal["parquet", "libsvm", "ffm", "npz"] | None,
        Option(help="The output's form.  [default: by extension; libsvm for a pipe]"),
    ] = None,
    to_index_base: ToIndexBase = 0,
    on_error: OnError = "raise",
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Turn a table into model input, as a spec says.

    Parquet gets a column for each feature. LIBSVM, libffm and .npz get the features side by side; in libffm
    each is a field.

    \b
    Examples:
      sparsefeed transform clicks.spec 'train/*.parquet' -o train.svm.gz
      sparsefeed transform clicks.spec test.csv -o test.npz
    """
    from sparsefeed.io.compression import split_extension
    from sparsefeed.spec.export import export

    form = to or ("libsvm" if output == "-" else _FORMS.get(split_extension(output)[0]))
    if form is None:
        raise ValueError(f"let {output!r} end in .parquet, .svm, .ffm or .npz, or pass --to")
    if to_index_base and form not in ("libsvm", "ffm"):
        raise ValueError(f"--to-index-base tells how to write text, but the output is {form}")
    fitted, sources = spec_and_sources(spec, tables)
    target = target_of(output, form, sources)
    scanning = {"on_error": on_error, "threads": threads, "progress": may_show_progress(output)}
    counts = export(fitted, sources, target, form, to_index_base, **scanning)
    show_written(
        output, counts, as_json, f", with num_features={counts['num_features']}" * (form != "parquet")
    )
