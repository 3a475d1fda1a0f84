"""Results as text. Users' text is never read as markup, and its control characters are spelled out."""

import contextlib
import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from sparsefeed.errors import printable
from sparsefeed.io.locations import public_url

Facts = dict[str, Any]  # a result as `--json` prints it

_STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1")
_BAR_WIDTH = 40
_EIGHTHS = " ▏▎▍▌▋▊▉"


def show(text: str = "") -> None:
    """Print to standard output, with escapes for what its encoding cannot hold."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def show_json(result: object) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def may_show_progress(target: str = "") -> bool:
    """On a terminal, unless the data is written to it."""
    return sys.stderr.isatty() and not (target in _STANDARD_OUTPUT and sys.stdout.isatty())


def beside_output(target: str) -> contextlib.AbstractContextManager[object]:
    """Results go to standard error while the data takes standard output."""
    return contextlib.redirect_stdout(sys.stderr if target in _STANDARD_OUTPUT else sys.stdout)


def show_written(target: str, facts: Facts, as_json: bool, summary: str) -> None:
    """`summary` has `{}` for the target. It is left out after a pipe's data, unless rows were skipped."""
    if facts["skipped"]:
        summary += f"; skipped {counted(facts['skipped'], 'bad row')}"
    with beside_output(target):
        if as_json:
            show_json({"output": public_url(target), **facts})
        elif facts["skipped"] or target not in _STANDARD_OUTPUT:
            show(summary.format(printable(public_url(target))))


def show_table(rows: Iterable[Sequence[str]], align: str) -> None:
    """`align` has a `<` or `>` for each column."""
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        line = ""
        for cell, width, side in zip(row, widths, align, strict=True):
            pad = " " * (width - cell_len(cell))
            line += f"{cell}{pad}  " if side == "<" else f"{pad}{cell}  "
        show(line.rstrip())


def show_bars(heading: str, unit: str, bars: list[tuple[str, int]]) -> None:
    highest = max(count for _, count in bars)
    show()
    rows = [(name, f"{count:,}", _bar(count / highest)) for name, count in bars]
    show_table([(heading, unit, ""), *rows], ">><")


def _bar(fraction: float) -> str:
    """Anything above zero shows."""
    eighths = max(round(fraction * _BAR_WIDTH * 8), fraction > 0)
    if (sys.stdout.encoding or "").lower() != "utf-8":
        return "#" * ((eighths + 7) // 8)
    return "█" * (eighths // 8) + _EIGHTHS[eighths % 8]


def counted(count: int, noun: str, plural: str = "") -> str:
    plural = plural or noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def either(choices: Sequence[str]) -> str:
    return f"{', '.join(choices[:-1])} or {choices[-1]}"


def shortened(text: str, length: int = 30) -> str:
    text = printable(text[: length + 1])
    return text if len(text) <= length else text[: length - 3] + "..."
