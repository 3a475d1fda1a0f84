"""Compiled loops over plain arrays. They never allocate or raise."""
