"""Which rows a table holds, and which fitted steps made its columns."""
