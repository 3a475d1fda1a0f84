"""LIBSVM data in its three forms: text, `.npz` and Parquet. Each has a module with `read` and `write`."""
