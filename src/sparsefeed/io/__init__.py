"""Bytes in and out: sources, splits, lines, batches and output."""
