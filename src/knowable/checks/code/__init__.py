"""Whether feature code stays the same when the unknowable is taken away."""
