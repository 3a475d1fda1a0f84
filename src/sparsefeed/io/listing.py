"""Which of the paths in a folder or glob are data, and in what order, on any file system."""

import errno
import fnmatch
import glob
import os
import re
from collections.abc import Callable, Iterable

_EXTENSION = re.compile(r"\.[^.*/\\]+$")
_FOLDER_MARKER = "_$folder$"  # Hadoop's, for stores without folders


def is_hidden(name: str) -> bool:
    """As in Hadoop and Spark: `_SUCCESS` and `.part-0.crc` are no data, but a partition `_day=1` is."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith(_FOLDER_MARKER)


def visible(paths: Iterable[str], pattern: str, is_folder: Callable[[str], bool] | None = None) -> list[str]:
    """The paths without a hidden name, other than those that the pattern spells out as hidden.

    A glob says which of its matches `is_folder`. If it ends in an extension, it takes the file `_2024.csv`.
    """
    asked = [name for name in names_in(pattern) if is_hidden(name)]
    has_extension = _EXTENSION.search(pattern)

    def is_shown(path: str) -> bool:
        names = names_in(path)
        if has_extension and is_folder and names[-1].startswith("_") and not is_folder(path):
            names.pop()
        hidden = filter(is_hidden, names)
        return all(any(fnmatch.fnmatchcase(name, other) for other in asked) for name in hidden)

    return list(filter(is_shown, paths))


def in_name_order(paths: Iterable[str], location: str, is_glob: bool) -> list[str]:
    distinct = dict.fromkeys(paths)  # `**` finds a file once for each folder above it
    if ordered := sorted(distinct, key=lambda path: path.replace(os.sep, "\0").replace("/", "\0")):
        return ordered
    reason = "No file matches" if is_glob else "No part files (names with _ or . first do not count) in"
    raise FileNotFoundError(errno.ENOENT, reason, location)


def named_depth(location: str, is_glob: bool) -> int:
    """How many names the user spelled out, up to a glob's first wildcard."""
    names = names_in(location)
    return list(map(glob.has_magic, names)).index(True) if is_glob else len(names)


def names_in(path: str) -> list[str]:
    return list(filter(None, path.replace(os.sep, "/").split("/")))
