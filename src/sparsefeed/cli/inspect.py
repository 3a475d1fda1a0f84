"""`sparsefeed inspect`."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from sparsefeed.cli import display
from sparsefeed.cli.charts import charts_of, check_plot, draw, label_text
from sparsefeed.cli.display import Facts, counted, shortened
from sparsefeed.cli.options import (
    AsJson,
    Files,
    From,
    OnError,
    TableFormat,
    reads_libsvm,
    sources_of,
    spec_and_table,
)
from sparsefeed.cli.spec_report import report_charts, report_of, show_report


@reads_libsvm
def inspect(
    files: Files,
    spec: Annotated[
        str | None, Option("--spec", metavar="SPEC", help="The files are a table; report on these features.")
    ] = None,
    plot: Annotated[str | None, Option(metavar="OUT.png", help="Also draw the histograms.")] = None,
    as_json: AsJson = False,
    format: TableFormat = None,
    form: From = None,
    on_error: OnError = "raise",
    **reading: Any,
) -> None:
    """Show what LIBSVM data or a table holds.

    Counts rows, entries, labels, queries and disorder over all the files, with histograms of row length
    and of how often features occur. With --spec, tells for each feature how much is missing, how many tokens
    there are, and how many of them collide or are unknown.

    \b
    Examples:
      sparsefeed inspect train.svm --plot train.png
      sparsefeed inspect 'day_*.ffm.gz' --entries ffm --json
      sparsefeed inspect test.csv --spec clicks.spec
    """
    if plot is not None:
        check_plot(plot)
    if spec is not None and (form or reading.keys() - {"threads"}):
        raise ValueError("with --spec, only the spec says how the files are read; leave out the LIBSVM flags")
    if format and spec is None:
        raise ValueError("--format is for a table, which needs --spec; the form of LIBSVM data is --from")
    from sparsefeed.io.output import open_output
    from sparsefeed.libsvm.statistics import describe

    loaded, table = (None, None) if spec is None else spec_and_table(spec, files, format, plot)
    sources = sources_of(files, plot)
    if on_error == "skip":
        reading["on_error"] = on_error
    with open_output(plot) if plot else contextlib.nullcontext() as picture:
        if loaded:
            facts = report_of(loaded, table, on_error, reading.get("threads"))
            charts = report_charts(facts)
        else:
            facts = describe(sources, form, reading, display.may_show_progress())
            charts = charts_of(facts)
        if plot and picture:
            name = shortened(sources[0].name, 60) if len(sources) == 1 else counted(len(sources), "file")
            picture.write(draw(charts, f"{name}: {counted(facts['rows'], 'row')}", plot))
    facts = {"files": len(sources), **facts}
    if as_json:
        display.show_json(facts)
    elif loaded:
        show_report(facts)
    else:
        display.show_table(_lines(facts), "<<")
        for chart in charts:
            display.show_bars(*chart)


def _lines(facts: Facts) -> Iterator[tuple[str, str]]:
    if facts["files"] > 1:
        yield "Files", f"{facts['files']:,}"
    yield "Rows", f"{facts['rows']:,}" + _if_any(facts["empty_rows"], "without entries")
    if facts["skipped_lines"]:
        yield "Skipped", counted(facts["skipped_lines"], "bad line")
    yield "Entries", f"{facts['entries']:,}" + _each(facts["row_length"], "per row")
    if facts["entries"]:
        about = "about " if facts["frequencies_estimated"] else ""
        distinct = f"{about}{facts['distinct_features']:,} distinct"
        yield "Indices", f"{facts['min_index']} to {facts['max_index']}, {distinct}"
    if fields := facts["fields"]:
        yield "Fields", _range(fields)
    if values := facts["values"]:
        yield "Values", _range(values) + _if_any(values["zeros"], "stored as 0")
    yield "Labels", _labels(facts["labels"]) if facts["labels"] else "none"
    if weights := facts["weights"]:
        yield "Weights", _range(weights)
    disorder = [
        (facts["unsorted_rows"], "row", "unsorted"),
        (facts["rows_with_duplicates"], "row", "with a repeated index"),
    ]
    if queries := facts["queries"]:
        yield "Queries", f"{queries['count']:,}" + _each(queries["rows"], "rows each")
        disorder.append((queries["scattered_qids"], "qid", "in several places"))
    faults = [f"{counted(count, noun)} {fault}" for count, noun, fault in disorder if count]
    yield "Disorder", ", ".join(faults) or "none"


def _labels(labels: Facts) -> str:
    from sparsefeed.libsvm.statistics import MAX_LABELS

    distinct = f"over {MAX_LABELS:,}" if labels["distinct"] is None else f"{labels['distinct']:,}"
    kind = {"number": _range(labels), "multi": f"lists of ids, {_range(labels)}", "text": "text"}
    return f"{kind[labels['kind']]}, {distinct} distinct"


def _range(numbers: Facts) -> str:
    ends = [label_text(numbers[end]) for end in ("min", "max") if numbers[end] is not None]
    finite = " to ".join(dict.fromkeys(ends)) or "none finite"
    return finite + _if_any(numbers["not_finite"], "NaN or infinite")


def _each(spread: Facts | None, unit: str) -> str:
    if not spread:
        return ""
    if spread["min"] == spread["max"]:
        return f", {spread['min']:,} {unit}"
    return f", {spread['min']:,} to {spread['max']:,} {unit}, {spread['mean']:,.1f} on average"


def _if_any(count: int, what: str) -> str:
    return f", {count:,} {what}" if count else ""
