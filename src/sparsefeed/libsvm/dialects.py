"""The names of LIBSVM's dialects and forms. It imports nothing heavy, so that `--help` can list them."""

from typing import Literal, get_args

from sparsefeed.formats import FORMATS, Format, by_suffix

Labels = Literal["number", "multi", "weighted", "text", "none"]
Entries = Literal["pair", "index", "ffm"]
LABELS, ENTRIES = get_args(Labels), get_args(Entries)
TEXT = FORMATS["libsvm"]


def is_text(format: Format) -> bool:
    """Whether it is LIBSVM text in some dialect, as libffm is."""
    return format.libsvm == TEXT.libsvm


def form_of(suffix: str) -> Format:
    """Any suffix but those of the other forms may hold text."""
    format = by_suffix(suffix)
    return format if format and format.libsvm and not is_text(format) else TEXT


FORMS = (TEXT.name, *sorted(name for name, form in FORMATS.items() if form.libsvm and not is_text(form)))
