"""Several stages in one call. Whatever is not ordinary goes back to the separate stages."""
