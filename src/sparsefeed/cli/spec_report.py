"""What `inspect --spec` shows."""

import dataclasses
from typing import TYPE_CHECKING

from sparsefeed.cli.charts import Chart
from sparsefeed.cli.display import Facts, counted, may_show_progress, shortened, show, show_table

if TYPE_CHECKING:
    from sparsefeed.spec.spec import Spec

_COLUMNS = {
    "missing": ("Missing", ".1%"),
    "tokens_per_row": ("Per row", ",.2f"),
    "longest_row": ("Longest", ","),
    "distinct": ("Distinct", ","),
    "colliding": ("Colliding", ".1%"),
    "unknown": ("Unknown", ".1%"),
    "suggested_buckets": ("Suggested buckets", ","),
    "minimum": ("Minimum", ",.6g"),
    "mean": ("Mean", ",.6g"),
    "maximum": ("Maximum", ",.6g"),
}
_PLOTTED = 40
_SHOWN_TOKENS = 3


def report_of(spec: "Spec", source: object, on_error: str, threads: int | None) -> Facts:
    reports = spec.report(source, on_error=on_error, threads=threads, progress=may_show_progress())
    features = {name: dataclasses.asdict(report) for name, report in reports.items()}
    for name, feature in spec.features.items():
        if not feature.is_fitted:
            features[name]["unknown"] = None
        if top := reports[name].top:
            features[name]["top"] = [[_as_text(token), count] for token, count in top]
    return {"rows": next(iter(features.values()))["rows"], "features": features}


def show_report(facts: Facts) -> None:
    features = facts["features"].values()
    columns = [["Feature", *map(shortened, facts["features"])], ["Kind", *(one["kind"] for one in features)]]
    for key, (heading, style) in _COLUMNS.items():
        cells = [_cell(feature[key], style) for feature in features]
        if any(cells):
            columns.append([heading, *cells])
    show_table(zip(*columns, strict=True), "<<".ljust(len(columns), ">"))
    tops = [
        (shortened(name), _commonest(one["top"])) for name, one in facts["features"].items() if one["top"]
    ]
    if tops:
        show()
        show_table([("Feature", "Commonest"), *tops], "<<")
    show(f"\n{counted(facts['rows'], 'row')}")


def _as_text(token: str | bytes | int) -> str | int:
    return token.decode(errors="backslashreplace") if isinstance(token, bytes) else token


def _commonest(top: list[tuple[str | int, int]]) -> str:
    return ", ".join(f"{shortened(str(token))} ({count:,})" for token, count in top[:_SHOWN_TOKENS])


def _cell(number: float | None, style: str) -> str:
    text = "" if number is None else format(number, style)
    if "e+" in text and abs(number or 0) < 1e15:  # epoch seconds differ only in their last digits
        return f"{number:,.0f}"
    return "<0.1%" if text == "0.0%" and number else text


def report_charts(facts: Facts) -> list[Chart]:
    features = [(shortened(name), feature) for name, feature in facts["features"].items()]
    missing = [(name, round(feature["missing"] * feature["rows"])) for name, feature in features]
    distinct = [(name, feature["distinct"]) for name, feature in features if feature["distinct"]]
    charts = [Chart("Missing", "Rows", _highest(missing)), Chart("Distinct", "Tokens", _highest(distinct))]
    return [chart for chart in charts if chart.bars]


def _highest(bars: list[tuple[str, int]]) -> list[tuple[str, int]]:
    return sorted(bars, key=lambda bar: -bar[1])[:_PLOTTED]
