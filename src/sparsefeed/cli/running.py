"""What surrounds every command: exit statuses, messages instead of tracebacks, and signals."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand

from sparsefeed.cli.flags import with_flags
from sparsefeed.errors import BadType, ParseError, printable
from sparsefeed.io.locations import public_url
from sparsefeed.remedies import Message

BAD_DATA, BAD_USAGE, CLOSED_PIPE = 1, 2, 141

_BAD_PATH = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if hasattr(error, "message"):  # a usage error, which may quote an argument
                error.message = public_url(error.message)
            raise

    def invoke(self, ctx: Any) -> None:
        try:
            with _stopping_on_signals(), _telling_of_compiles():
                try:
                    super().invoke(ctx)
                finally:
                    sys.stdout.flush()  # a result that cannot be written is no success
        except BrokenPipeError:
            _silence_output()
            raise typer.Exit(CLOSED_PIPE) from None
        except ParseError as error:
            error.reason = with_flags(error.reason, ctx)
            _fail(str(error), BAD_DATA)
        except OSError as error:
            _silence_output()
            place = "" if error.filename is None else f"{error.filename}: "
            status = BAD_USAGE if isinstance(error, _BAD_PATH) else BAD_DATA
            _fail(f"{place}{error.strerror or error}", status)
        except MemoryError:
            _fail("out of memory", BAD_DATA)
        except (ValueError, BadType, ImportError) as error:  # the library's words for a bad argument
            has_remedies = error.args and isinstance(error.args[0], Message)
            _fail(with_flags(error.args[0], ctx) if has_remedies else str(error), BAD_USAGE)


def _fail(message: str, status: int) -> NoReturn:
    print(f"error: {printable(message)}", file=sys.stderr)
    raise typer.Exit(status)


def _silence_output() -> None:
    """Python would try again to write what is left as it exits, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def _stopping_on_signals() -> Iterator[None]:
    """Ctrl-C and `kill` unwind the command, which removes its drafts, and then end the process.

    The interrupt repeats until it gets here: unwinding may wait for a thread that is stuck on a silent pipe,
    and a compiler's callback may swallow it.
    """
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        if hasattr(signal, "setitimer"):
            sys.unraisablehook = lambda _: None
            signal.signal(signal.SIGALRM, interrupt)
            signal.setitimer(signal.ITIMER_REAL, 0.25)
        raise KeyboardInterrupt

    before = {}
    if threading.current_thread() is threading.main_thread():
        for number in signal.SIGINT, signal.SIGTERM:
            if signal.getsignal(number) is not signal.SIG_IGN:
                before[number] = signal.signal(number, interrupt)
    try:
        yield
    finally:
        if received:
            os._exit(128 + received[0])
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _telling_of_compiles() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from sparsefeed.runtime.compile import on_first_compile

    notice = "Compiling for this machine; later runs reuse the result."
    with on_first_compile(lambda: print(notice, file=sys.stderr)):
        yield
