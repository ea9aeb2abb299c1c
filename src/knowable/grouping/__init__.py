"""Rows that belong together though nobody declared it: copies, near-copies and hidden units."""
