"""The container, its conversions and the row view."""
