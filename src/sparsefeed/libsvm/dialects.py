"""The names of the LIBSVM dialects. It imports nothing, so the command line's help can list them."""

from typing import Literal, get_args

Labels = Literal["number", "multi", "weighted", "text", "none"]
Entries = Literal["pair", "index", "ffm"]
LABELS, ENTRIES = get_args(Labels), get_args(Entries)
