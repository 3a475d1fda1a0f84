"""The structure of LIBSVM, CSV and JSON text."""
