"""A `Sparse` as TensorFlow takes it."""

import tensorflow as tf

from sparsefeed.sparse.container import Sparse, canonical, check_sparse
from sparsefeed.sparse.values import is_text


def to_sparse_tensor(x: Sparse, duplicates: str = "sum") -> tf.SparseTensor:
    """A tensor of the same shape, sorted and unique, as the functions of `tf.sparse` need it.

    >>> tf.sparse.to_dense(to_sparse_tensor(sf.parse_kv(["2:1.5,0:1,2:1"], 3))).numpy().tolist()
    [[1.0, 0.0, 2.5]]
    """
    indices, values, shape = canonical(check_sparse("to_sparse_tensor", x), duplicates).to_coo()
    if is_text(x.values):
        values = tf.constant(values.tolist(), tf.string)
    return tf.SparseTensor(indices, values, shape)


def to_id_tensor(x: Sparse) -> tf.SparseTensor:
    """The ids as values at `[row, position]`, for `tf.nn.safe_embedding_lookup_sparse`.

    The weights of key-value cells go with them as `ids.with_values(x.values)`.

    >>> ids = to_id_tensor(sf.hash_tokens(["drama|comedy", "", "noir"], 100))
    >>> tf.nn.safe_embedding_lookup_sparse(tf.ones([100, 8]), ids).shape
    TensorShape([3, 8])
    """
    return tf.SparseTensor(*check_sparse("to_id_tensor", x).to_id_coo())
