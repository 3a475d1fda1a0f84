"""Reading numbers, and spelling them."""
