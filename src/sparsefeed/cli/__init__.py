"""The command line. Its modules import NumPy, Numba and PyArrow only once a command runs."""

import typer

from sparsefeed import __version__
from sparsefeed.cli import check, convert, fit, init, inspect, transform
from sparsefeed.cli.running import Command

app = typer.Typer(
    help="Inspect, check and convert LIBSVM files, and turn tables into model input.",
    epilog="""\b
Examples:
  sparsefeed inspect train.svm
  sparsefeed check 'day_*.svm.gz'
  sparsefeed convert train.svm train.npz
  sparsefeed init clicks.csv --label clicked > clicks.toml
  sparsefeed fit clicks.toml clicks.csv -o clicks.spec
  sparsefeed transform clicks.spec clicks.csv -o clicks.svm

Exit status: 0 if all is well, 1 for bad data or a failure to read or write, 2 for bad usage.""",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,  # Rich would triple the time that --help takes
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _command in inspect.inspect, check.check, convert.convert, init.init, fit.fit, transform.transform:
    app.command(cls=Command)(_command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"sparsefeed {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version and exit."
    ),
) -> None:
    pass


def main() -> None:
    app(prog_name="sparsefeed")
