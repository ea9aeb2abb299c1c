"""Whether a feature is the target under another name."""
