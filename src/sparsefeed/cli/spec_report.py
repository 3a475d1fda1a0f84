"""What `inspect --spec` shows."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from sparsefeed.cli.charts import Chart
from sparsefeed.cli.display import counted, shortened, show, show_table

_COLUMNS = {
    "missing": ("Missing", ".1%"),
    "tokens_per_row": ("Per row", ",.2f"),
    "longest_row": ("Longest", ","),
    "distinct": ("Distinct", ","),
    "colliding": ("Colliding", ".1%"),
    "unknown": ("Unknown", ".1%"),
    "suggested_buckets": ("Suggested buckets", ","),
}
_PLOTTED = 40


def report_of(spec: Any, sources: list[Any], **options: Any) -> dict[str, Any]:
    features = {name: dataclasses.asdict(report) for name, report in spec.report(sources, **options).items()}
    for name, feature in spec.features.items():
        if getattr(feature, "tokens", ()) is None:  # not learned yet
            features[name]["unknown"] = None
    return {"rows": next(iter(features.values()))["rows"], "features": features}


def show_report(facts: dict[str, Any]) -> None:
    features = facts["features"]
    shown = {
        key: column for key, column in _COLUMNS.items() if any(f[key] is not None for f in features.values())
    }

    def cells(feature: dict[str, Any]) -> Iterator[str]:
        for key, (_, style) in shown.items():
            text = "" if feature[key] is None else format(feature[key], style)
            yield "<0.1%" if text == "0.0%" and feature[key] else text

    rows = [(shortened(name), feature["kind"], *cells(feature)) for name, feature in features.items()]
    show_table(
        [("Feature", "Kind", *(heading for heading, _ in shown.values())), *rows], "<<" + ">" * len(shown)
    )
    show(f"\n{counted(facts['rows'], 'row')}")


def report_charts(facts: dict[str, Any]) -> list[Chart]:
    features = [(shortened(name), feature) for name, feature in facts["features"].items()]
    charts = [
        Chart("Missing", "Rows", [(name, round(f["missing"] * f["rows"])) for name, f in features]),
        Chart("Distinct", "Tokens", [(name, f["distinct"]) for name, f in features if f["distinct"]]),
    ]
    return [c._replace(bars=sorted(c.bars, key=lambda bar: -bar[1])[:_PLOTTED]) for c in charts if c.bars]
