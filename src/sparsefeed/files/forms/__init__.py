"""LIBSVM data in its three forms: text, `.npz` and Parquet. One module per form, with `read` and `write`."""
