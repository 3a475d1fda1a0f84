"""Compiled loops over plain arrays, and the helpers that compile them and run them on threads."""
