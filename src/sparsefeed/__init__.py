"""Raw feature data to sparse tensors, for any ML framework."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparsefeed.columns.crossing import cross as cross
    from sparsefeed.columns.dense import from_dense as from_dense
    from sparsefeed.columns.hashing import fingerprint64 as fingerprint64
    from sparsefeed.columns.hashing import hash_tokens as hash_tokens
    from sparsefeed.columns.key_values import parse_kv as parse_kv
    from sparsefeed.errors import ParseError as ParseError
    from sparsefeed.errors import Skipped as Skipped
    from sparsefeed.libsvm.data import LibsvmData as LibsvmData
    from sparsefeed.libsvm.decode import decode_libsvm as decode_libsvm
    from sparsefeed.libsvm.reader import read_libsvm as read_libsvm
    from sparsefeed.libsvm.reader import scan_libsvm as scan_libsvm
    from sparsefeed.libsvm.writer import write_libsvm as write_libsvm
    from sparsefeed.sparse.container import Sparse as Sparse
    from sparsefeed.sparse.container import concatenate as concatenate
    from sparsefeed.sparse.row_view.examples import Example as Example
    from sparsefeed.sparse.row_view.examples import Examples as Examples
    from sparsefeed.spec.batch import Batch as Batch
    from sparsefeed.spec.draft.drafting import draft as draft
    from sparsefeed.spec.kinds import *  # noqa: F403
    from sparsefeed.spec.spec import Spec as Spec
    from sparsefeed.tables.csv_layout import Csv as Csv
    from sparsefeed.tables.tfrecord_tables import decode_tf_examples as decode_tf_examples
    from sparsefeed.tables.tfrecord_tables import read_tfrecord as read_tfrecord
    from sparsefeed.tables.tfrecord_writer import write_tfrecord as write_tfrecord
    from sparsefeed.warming import warm_up as warm_up

# Names load on first use, so that importing the package costs neither Numba nor PyArrow.
_HOMES = {
    "warm_up": "warming",
    "hash_tokens": "columns.hashing",
    "fingerprint64": "columns.hashing",
    "parse_kv": "columns.key_values",
    "decode_libsvm": "libsvm.decode",
    "read_libsvm": "libsvm.reader",
    "scan_libsvm": "libsvm.reader",
    "LibsvmData": "libsvm.data",
    "Skipped": "errors",
    "Csv": "tables.csv_layout",
    "ParseError": "errors",
    "Sparse": "sparse.container",
    "from_dense": "columns.dense",
    "Example": "sparse.row_view.examples",
    "Examples": "sparse.row_view.examples",
    "concatenate": "sparse.container",
    "write_libsvm": "libsvm.writer",
    "cross": "columns.crossing",
    "read_tfrecord": "tables.tfrecord_tables",
    "decode_tf_examples": "tables.tfrecord_tables",
    "write_tfrecord": "tables.tfrecord_writer",
    "Spec": "spec.spec",
    "Batch": "spec.batch",
    "draft": "spec.draft.drafting",
}
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    # The kinds of feature list themselves.
    home = _HOMES.get(name, "spec.kinds" if name[:1].isupper() else None)
    value = home and getattr(import_module(f"sparsefeed.{home}"), name, None)
    if value is None:
        raise AttributeError(f"module 'sparsefeed' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    kinds = [name for name in vars(import_module("sparsefeed.spec.kinds")) if name[0].isupper()]
    return sorted([*_HOMES, *kinds])


# Pickles of the first release take public names from these modules, which have moved since.
for _name in "files", "files.libsvm_data", "files.tables", "files.tables.csv_layout":
    _former = sys.modules[f"sparsefeed.{_name}"] = ModuleType(f"sparsefeed.{_name}")
    vars(_former).update(__path__=[], __getattr__=__getattr__)
