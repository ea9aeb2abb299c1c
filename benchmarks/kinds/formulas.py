"""Features and moments that are computed from the future or from the label."""
