"""Entities that nobody declared."""
