"""`python -m benchmarks.chart`: draws the performance page's ratios against other libraries."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"
ROW = re.compile(
    r"^\| (.+?) \| [^|]+ \| (.+?) \| [^|]+ \| ([\d.]+)x \| ([\d.]+)x( missed)? \|$", re.MULTILINE
)


def main():
    rows = ROW.findall((DOCS / "performance.md").read_text())
    rows = [row for row in rows if "`" not in row[1] and float(row[3]) >= 1 and float(row[3]) != 2]
    names = [f"{work.replace('`', '')}  ·  {peer}" for work, peer, *_ in rows]
    figure, axes = plt.subplots(figsize=(10, 1 + 0.27 * len(rows)), layout="constrained")
    places, ratios = range(len(rows)), [float(row[2]) for row in rows]
    colours = ["#d9822b" if row[4] else "#2b7bba" for row in rows]
    axes.barh(places, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.scatter([float(row[3]) for row in rows], places, marker="|", color="black", zorder=3, label="target")
    for place, ratio, row in zip(places, ratios, rows, strict=True):
        axes.text(1.06 * max(ratio, float(row[3])), place, f"{ratio:.1f}x", va="center", fontsize=8)
    axes.set(
        xscale="log", xlabel="times as fast as the peer", xlim=(0.8, 1.5 * max(ratios)), ylim=(len(rows), -1)
    )
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
    axes.set_yticks(places, names, fontsize=8)
    axes.legend(loc="lower right")
    figure.savefig(DOCS / "ratios.png", dpi=100)


if __name__ == "__main__":
    main()
