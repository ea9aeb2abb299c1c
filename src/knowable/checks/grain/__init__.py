"""What a row is, and whether it can be told from the others."""
