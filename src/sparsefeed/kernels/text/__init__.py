"""Text as spans: finding them, cutting them, and building lines from them."""
