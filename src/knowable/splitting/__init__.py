"""Splits that honour a claim."""
