"""A batch one row at a time, in Python and in a user's compiled function."""
