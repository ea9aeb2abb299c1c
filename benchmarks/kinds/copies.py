"""Copies in another position or form."""
