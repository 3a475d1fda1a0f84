"""Rows as MLlib vectors, in the Arrow layout of Spark's `VectorUDT`."""

import numpy as np
import pyarrow as pa
from pyspark.sql.types import StructField

from sparsefeed.arrow.building import arrow_numbers
from sparsefeed.runtime.memory import INT32, INT32_MAX
from sparsefeed.runtime.row_blocks import copied
from sparsefeed.sparse.container import Sparse

_SPARSE = 0


def vector_field(name: str, width: int) -> StructField:
    """With the width as metadata, so that MLlib runs no job to find it."""
    from pyspark.ml.linalg import VectorUDT  # executors do without all that `pyspark.ml` imports

    if width > INT32_MAX:
        raise ValueError(
            f"the vector would be {width:,} wide, but MLlib's limit is {INT32_MAX:,}; use fewer features"
        )
    return StructField(name, VectorUDT(), metadata={"ml_attr": {"num_attrs": width}})


def as_vectors(x: Sparse) -> pa.Array:
    """`x` has values, and its indices are sorted and unique."""
    assert x.values is not None
    offsets = arrow_numbers(x.offsets.astype(INT32, copy=False))
    values = x.values if x.values.dtype == np.float64 else copied(x.values, np.float64, 1)
    parts = {
        "type": arrow_numbers(np.full(len(x), _SPARSE, np.int8)),
        "size": arrow_numbers(np.full(len(x), x.shape[1], INT32)),
        "indices": pa.ListArray.from_arrays(offsets, arrow_numbers(x.indices.astype(INT32, copy=False))),
        "values": pa.ListArray.from_arrays(offsets, arrow_numbers(values)),
    }
    return pa.StructArray.from_arrays(list(parts.values()), list(parts))
