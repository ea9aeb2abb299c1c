"""Runs feature code on data from which something was taken away, and sees what moves."""
