"""Whether each feature exists at the moment of prediction."""
