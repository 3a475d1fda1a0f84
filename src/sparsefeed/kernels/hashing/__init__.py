"""Hashes, buckets, crosses, and the table that numbers and counts tokens."""
