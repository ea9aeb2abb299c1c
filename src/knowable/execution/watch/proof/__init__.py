"""Runs the code again, in a scratch copy, with its held-out rows changed."""
