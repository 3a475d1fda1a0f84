"""Runs a spec over a table, block by block."""
