"""`sparsefeed check`."""

import contextlib
import functools
import json
import sys
from typing import Annotated

from typer import Context, Exit, Option

from sparsefeed.cli.display import counted, show
from sparsefeed.cli.flags import with_flags
from sparsefeed.cli.options import AsJson, Files, From, reads_libsvm, sources_of
from sparsefeed.cli.running import BAD_DATA
from sparsefeed.errors import ParseError, printable


@reads_libsvm
def check(
    context: Context,
    files: Files,
    limit: Annotated[
        int | None, Option(min=0, metavar="N", help="List only the first N bad lines. All are counted.")
    ] = None,
    as_json: AsJson = False,
    form: From = None,
    **reading: object,
) -> None:
    """List the bad lines of LIBSVM files.

    Prints each as file:line: message, and then counts them. The exit status is 1 if there are any.

    \b
    Examples:
      sparsefeed check train.svm test.svm --num-features 1000
      zcat ranks.gz | sparsefeed check - --limit 20 --json
    """
    from sparsefeed.io.progress import reporting
    from sparsefeed.libsvm.bad_lines import Check

    bar = contextlib.ExitStack()
    show_progress = None

    def report(done: int, total: int | None) -> None:
        nonlocal show_progress
        show_progress = show_progress or bar.enter_context(reporting(sys.stderr.isatty(), "checking"))
        show_progress(done, total)

    survey = Check(sources_of(files), form, limit, reading)
    spell = functools.lru_cache(256)(lambda reason: with_flags(reason, context))  # most faults repeat
    opening = '{\n  "errors": [\n'  # they are printed as they come, since there may be millions
    has_errors = False
    with bar, contextlib.closing(survey.errors(report)) as batches:
        for errors in batches:
            if sys.stdout.isatty():  # the bar makes way while errors are printed on its terminal
                bar.close()
                show_progress = None
            for error in errors:
                error.reason = spell(error.reason)
            if as_json:
                print(",\n" if has_errors else opening, ",\n".join(map(_as_json, errors)), sep="", end="")
            else:
                show("\n".join(map(_as_line, errors)))
            has_errors = True

    if as_json:
        counts = {name: getattr(survey, name) for name in ("bad_lines", "bad_files", "good_rows")}
        rest = json.dumps({"files": len(survey.sources), **counts}, indent=2).removeprefix("{")
        print("\n  " if has_errors else opening.rstrip(), "],", rest, sep="")
    else:
        faults = counted(survey.bad_lines, "bad line")
        if survey.bad_lines > survey.limit:
            faults += f" ({limit} listed)"
        if survey.bad_files:
            faults += f", {counted(survey.bad_files, 'bad file')}"
        show(f"{faults}, {counted(survey.good_rows, 'good row')} in {counted(len(survey.sources), 'file')}")
    if survey.bad_lines or survey.bad_files:
        raise Exit(BAD_DATA)


def _as_line(error: ParseError) -> str:
    if error.line is None:
        return printable(str(error))
    return printable(f"{error.source}:{error.line}: {error.detail}")


def _as_json(error: ParseError) -> str:
    fields = {"file": error.source, "line": error.line, "token": error.token, "message": error.reason}
    return "    " + json.dumps(fields)
