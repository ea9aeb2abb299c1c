"""Columns that leak by what they mean."""
