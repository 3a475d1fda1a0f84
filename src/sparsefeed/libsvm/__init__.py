"""LIBSVM data: parsing, reading, writing, checking and converting it."""
