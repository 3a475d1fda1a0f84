"""LIBSVM data in its forms, each with the module that its format names as `libsvm`.

All have `write(batches, output, totals, spool)`. Those that are not text have `read(file) -> Stored`.
"""
