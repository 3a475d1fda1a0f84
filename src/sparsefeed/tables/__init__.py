"""Tables from files and from memory, as blocks of the columns that are asked for."""
