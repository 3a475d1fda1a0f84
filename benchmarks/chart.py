"""`python -m benchmarks.chart`: draws the ratios of the performance page."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parent.parent / "docs"
ROW = re.compile(r"^\| (.+?) \| (.+?) \| [^|]+ \| ([\d.]+)x \| [^|]+ \| ([\d.]+)x \|$", re.MULTILINE)
TICKS = [0.5, 1, 2, 5, 10, 20, 50]


def main():
    works, peers, *columns = zip(*ROW.findall((DOCS / "performance.md").read_text()), strict=True)
    names = [f"{work}  ·  {peer}".replace("`", "") for work, peer in zip(works, peers, strict=True)]
    places = np.arange(len(names))
    figure, axes = plt.subplots(figsize=(11, 1 + 0.3 * len(names)), layout="constrained")
    for label, column, shift in zip(["AVX2", "AVX-512"], columns, [-0.2, 0.2], strict=True):
        axes.barh(places + shift, np.array(column, float) - 1, 0.38, left=1, label=label)
    axes.set(xscale="log", xlabel="times as fast as the peer", ylim=(len(names), -1))
    axes.set_xticks(TICKS, map(str, TICKS))
    axes.set_yticks(places, names, fontsize=8)
    axes.grid(axis="x", alpha=0.3)
    axes.legend(loc="upper right")
    figure.savefig(DOCS / "ratios.png", dpi=100)


if __name__ == "__main__":
    main()
