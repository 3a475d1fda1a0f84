"""The histograms of `inspect`, and their picture."""

import io
import warnings
from typing import NamedTuple

from sparsefeed.cli.display import Facts, shortened
from sparsefeed.errors import require
from sparsefeed.io.locations import public_url


class Chart(NamedTuple):
    heading: str
    unit: str
    bars: list[tuple[str, int]]


def charts_of(facts: Facts) -> list[Chart]:
    """Those that have something to show."""
    features = "Features (estimated)" if facts["frequencies_estimated"] else "Features"
    charts = [
        Chart("Row length", "Rows", _ranges(facts["row_length_histogram"])),
        Chart("Feature frequency", features, _ranges(facts["feature_frequency_histogram"])),
    ]
    if facts["labels"]:
        charts.insert(0, _label_chart(facts["labels"]))
    return [chart for chart in charts if chart.bars]


def _label_chart(labels: Facts) -> Chart:
    shown = labels["commonest"]
    are_all = labels["distinct"] == len(shown)
    if are_all and labels["kind"] != "text":
        shown = sorted(shown, key=lambda item: item["label"])
    elif not are_all and all(item["rows"] == 1 for item in shown):  # none is commoner than another
        shown = []
    bars = [(label_text(item["label"]), item["rows"]) for item in shown]
    return Chart("Label" if are_all else "Commonest labels", "Rows", bars)


def label_text(label: str | float) -> str:
    return shortened(label) if isinstance(label, str) else repr(label).removesuffix(".0")


def _ranges(bins: list[dict[str, int]]) -> list[tuple[str, int]]:
    bars = []
    for bin in bins:
        low, high = bin["from"], bin["to"]
        bars.append((f"{low:,}-{high:,}" if high > low else f"{low:,}", bin["count"]))
    return bars


def check_plot(target: str) -> None:
    """Refuse now what would fail after the long work."""
    if _format_of(target) not in ("png", "svg", "pdf"):
        raise ValueError(f"--plot needs a name that ends in .png, .svg or .pdf, got {public_url(target)!r}")
    require("matplotlib", "plot")


def draw(charts: list[Chart], title: str, target: str) -> bytes:
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, MaxNLocator

    picture = io.BytesIO()
    with rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        most = max([6, *(len(chart.bars) for chart in charts)])
        figure = Figure((4.8 * max(len(charts), 1), 2 + 0.22 * most), layout="constrained")
        figure.suptitle(title)
        for number, chart in enumerate(charts):
            names, counts = zip(*chart.bars, strict=True)
            axes = figure.add_subplot(1, len(charts), number + 1, title=chart.heading, xlabel=chart.unit)
            bars = axes.barh(range(len(names)), counts, tick_label=names, color="#3b75af")
            axes.bar_label(bars, [f"{count:,}" for count in counts], padding=3, fontsize="small")
            axes.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(5, integer=True))
            axes.margins(x=0.22)
            axes.set_ylim(most - 0.4, -0.6)
            axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(picture, format=_format_of(target), dpi=120)
    return picture.getvalue()


def _format_of(target: str) -> str:
    return target.rpartition(".")[2].lower()
