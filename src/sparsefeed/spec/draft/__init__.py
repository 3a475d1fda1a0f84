"""A first spec for a table, guessed from its cells."""
