"""Arrow's arrays: their buffers, checking them, building them and unwrapping them."""
