"""Results as text. Users' text is never read as markup, and its control characters are spelled out."""

import contextlib
import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from sparsefeed.errors import printable

_STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1")
_BAR_WIDTH = 40
_EIGHTHS = " ▏▎▍▌▋▊▉"


def show(text: str = "") -> None:
    """Print to standard output, with escapes for what its encoding cannot hold."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def show_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def may_show_progress(target: str = "") -> bool:
    """On a terminal, unless the data is written to it."""
    return sys.stderr.isatty() and not (target in _STANDARD_OUTPUT and sys.stdout.isatty())


def beside_output(target: str) -> contextlib.AbstractContextManager[Any]:
    """Results go to standard error while the data takes standard output."""
    return contextlib.redirect_stdout(sys.stderr if target in _STANDARD_OUTPUT else sys.stdout)


def show_written(target: str, counts: dict[str, Any], as_json: bool, remark: str = "") -> None:
    from sparsefeed.io.locations import public_url

    with beside_output(target):
        if as_json:
            show_json({"output": public_url(target), **counts})
        elif target not in _STANDARD_OUTPUT or counts["skipped"]:
            skipped = f"; skipped {counted(counts['skipped'], 'bad row')}" * bool(counts["skipped"])
            show(
                f"Wrote {counted(counts['rows'], 'row')} to {printable(public_url(target))}{remark}{skipped}"
            )


def show_table(rows: Iterable[Sequence[str]], align: str) -> None:
    """`align` has a `<` or `>` for each column."""
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (c + pad if side == "<" else pad + c for c, pad, side in zip(row, pads, align, strict=True))
        show("  ".join(padded).rstrip())


def show_bars(heading: str, unit: str, bars: list[tuple[str, int]]) -> None:
    if bars:
        highest = max(count for _, count in bars)
        show()
        rows = [(name, f"{count:,}", _bar(count / highest)) for name, count in bars]
        show_table([(heading, unit, ""), *rows], ">><")


def _bar(share: float) -> str:
    """Anything above zero shows."""
    eighths = max(round(share * _BAR_WIDTH * 8), share > 0)
    if (sys.stdout.encoding or "").lower() != "utf-8":
        return "#" * -(-eighths // 8)
    return "█" * (eighths // 8) + _EIGHTHS[eighths % 8]


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def shortened(text: str, length: int = 30) -> str:
    text = printable(text[: length + 1])
    return text if len(text) <= length else text[: length - 3] + "..."
