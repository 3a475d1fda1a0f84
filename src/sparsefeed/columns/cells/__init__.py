"""What a column may be, and its blocks as text, numbers or integers."""
