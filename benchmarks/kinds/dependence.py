"""Rows that depend on each other, with nothing declared."""
