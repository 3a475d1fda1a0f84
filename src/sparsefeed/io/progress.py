"""Progress of long work, told to a function or shown as a bar."""

import contextlib
from collections.abc import Callable, Iterator

from sparsefeed.errors import BadType, printable

Report = Callable[[int, int | None], object]  # how much is done, and the total if it is known
Progress = bool | Report | None


@contextlib.contextmanager
def reporting(progress: Progress, title: str) -> Iterator[Report]:
    """The function to tell. `True` draws a bar on standard error, if that is a terminal."""
    if callable(progress):
        yield progress
    elif progress is True:
        from rich import progress as bars
        from rich.console import Console

        console = Console(stderr=True)
        title_column = bars.TextColumn("{task.description}", markup=False)
        columns = title_column, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeElapsedColumn()
        with bars.Progress(
            *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
        ) as bar:
            task = bar.add_task(printable(title), total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
    elif progress is None or progress is False:
        yield lambda done, total: None
    else:
        raise BadType(f"progress must be True, False or a function of (done, total), got {progress!r}")
