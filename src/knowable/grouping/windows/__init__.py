"""Rows that are overlapping windows of one series of numbers or tokens."""
