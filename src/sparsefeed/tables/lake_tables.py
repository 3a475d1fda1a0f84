"""Folders of Delta Lake, Iceberg and Hudi, whose files are not their rows: a log says which count."""

import contextlib
import functools
import glob
import io
import json
import os
import pickle
import posixpath
import subprocess
import sys
import tempfile
from collections import ChainMap
from dataclasses import dataclass, field
from urllib.parse import unquote

import pyarrow as pa

from sparsefeed.errors import ParseError, quoted, require
from sparsefeed.formats import by_suffix
from sparsefeed.io.locations import FileSystem, is_web, public_url
from sparsefeed.io.sources import Source, find_sources
from sparsefeed.io.splits import Split
from sparsefeed.tables.partitions import Constants

_LOG = "_delta_log"
_DELTA_STREAM = "pass deltalake.DeltaTable(folder).scan()"
_HARMLESS_FEATURES = {
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}
_WAYS_IN = {
    "Iceberg": "pass polars.scan_iceberg(...), or PyIceberg's table.scan().to_arrow_batch_reader()",
    "Hudi": "read it with the package hudi or with Spark, and pass the Arrow table",
}


@dataclass(slots=True)
class DeltaSplit(Split):
    constants: Constants = field(default_factory=dict)  # its partition, and null for columns added since


def live_splits(location: str) -> list[Split]:
    """The files of a path, glob or URL. Of a Delta table, a folder or glob gives only the live ones."""
    files = find_sources(location)
    name = public_url(location)
    is_named = len(files) == 1 and os.path.basename(files[0].name) == os.path.basename(name)
    if (is_named and not glob.has_magic(name)) or is_web(location) or not any(map(_may_be_managed, files)):
        return [Split(file) for file in files]
    from sparsefeed.io.stores import attempt, file_system  # which loads fsspec

    system, _ = file_system("file://" if files[0].is_local else location)
    system.invalidate_cache()  # or the log might be an old one
    return attempt(location, lambda: _live(files, _Tables(system)))


def _live(files: list[Source], tables: "_Tables") -> list[Split]:
    splits = []
    reached: dict[_Delta, None] = {}
    for file in files:
        folder, base = posixpath.split(file.path.replace(os.sep, "/"))
        if file.is_local:
            folder = os.path.realpath(folder).replace(os.sep, "/")
        table = tables.around(folder)
        if table is None:
            splits.append(Split(file))
            continue
        reached[table] = None
        if (path := f"{folder}/{base}") in table.live:
            table.unseen.discard(path)
            splits.append(DeltaSplit(file, constants=table.live[path]))
    for table in reached:
        table.check_complete()
    return splits or [next(iter(reached)).no_rows()]


def _may_be_managed(file: Source) -> bool:
    """Folders of text files are spared the search for a log."""
    format = by_suffix(file.suffix)
    return not (format and format.is_text) or file.name.endswith(".metadata.json")


class _Tables:
    """Each folder is looked at once."""

    def __init__(self, system: FileSystem) -> None:
        self.system = system
        self.around = functools.cache(self._around)

    def _around(self, folder: str) -> "_Delta | None":
        parent, name = posixpath.split(folder)
        if not name or name == _LOG:
            return None
        if self.system.isdir(f"{folder}/{_LOG}"):
            return _Delta(self.system, folder)
        if self.system.isdir(f"{folder}/.hoodie"):
            raise self._refusal("Hudi", folder)
        table = self.around(parent)  # a Delta table may keep Iceberg's metadata too
        if table is None and name in ("data", "metadata") and self.system.isdir(f"{parent}/metadata"):
            paths = self.system.ls(f"{parent}/metadata", detail=False)
            if any(".metadata.json" in path for path in paths):
                raise self._refusal("Iceberg", parent)
        return table

    def _refusal(self, kind: str, folder: str) -> ParseError:
        reason = f"this is a table of {kind}, whose files also hold deleted rows; {_WAYS_IN[kind]}"
        return ParseError(reason, source=_shown(self.system, folder))


class _Delta:
    """`live` has the constant columns of each file of the table's last version."""

    def __init__(self, system: FileSystem, folder: str) -> None:
        self.system = system
        self.folder = folder
        self.name = _shown(system, folder)
        self.schema, files, features = self._read_log()
        if unknown := features - _HARMLESS_FEATURES:
            reason = f"this Delta table uses {' and '.join(sorted(unknown))}; {_DELTA_STREAM}"
            raise ParseError(reason, source=self.name)
        nulls = {column.name: pa.nulls(1, column.type)[0] for column in self.schema}
        self.live: dict[str, Constants] = {}
        for row, path in enumerate(files["path"].to_pylist() if len(files) else ()):
            partition = dict(files["partition"][row].items()) if "partition" in files.column_names else {}
            self.live[f"{folder}/{unquote(path)}"] = ChainMap(partition, nulls)
        self.unseen = set(self.live)

    def check_complete(self) -> None:
        """A glob may leave files out, but one that is gone would take its rows with it."""
        if self.unseen and (lost := self.unseen.difference(self.system.find(self.folder))):
            path = min(lost).removeprefix(f"{self.folder}/")
            reason = f"this Delta table's file {quoted(path)} is not in its folder; restore it, or "
            raise ParseError(reason + _DELTA_STREAM, source=self.name)

    def no_rows(self) -> Split:
        from pyarrow.parquet import write_table

        file = io.BytesIO()
        write_table(self.schema.empty_table(), file)
        file.seek(0)
        return Split(find_sources(file)[0].shared())

    def _read_log(self) -> tuple[pa.Schema, pa.Table, set[str]]:
        """deltalake reads a copy, so that the log comes the same way as the data, with the same settings."""
        require("deltalake", "delta")
        log = f"{self.folder}/{_LOG}/"
        with tempfile.TemporaryDirectory() as copy:
            names = self._needed([path.removeprefix(log) for path in self.system.find(log)])
            os.makedirs(os.path.join(copy, _LOG, "_sidecars"))
            for name in names:
                self.system.get_file(log + name, os.path.join(copy, _LOG, name))
            command = [sys.executable, "-P", "-m", "sparsefeed.tables.delta_log", copy]
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
            done = subprocess.run(command, capture_output=True, env=environment, check=False)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().replace(copy, self.name)
            raise ParseError(f"the log of this Delta table cannot be read ({cause})", source=self.name)
        return pickle.loads(done.stdout)

    def _needed(self, names: list[str]) -> list[str]:
        """The log's files from its last complete checkpoint on."""
        first = 0
        if "_last_checkpoint" in names:
            with contextlib.suppress(ValueError, KeyError):  # it is only a hint, and may be half written
                first = json.loads(self.system.cat_file(f"{self.folder}/{_LOG}/_last_checkpoint"))["version"]
        versions = [name for name in names if name[:20].isdigit() and int(name[:20]) >= first]
        return versions + [name for name in names if name.startswith("_sidecars/") and name[-1] != "/"]


def _shown(system: FileSystem, folder: str) -> str:
    return public_url(system.unstrip_protocol(folder)).removeprefix("file://")
