"""Loops over the offsets, indices and values of sparse tensors."""
