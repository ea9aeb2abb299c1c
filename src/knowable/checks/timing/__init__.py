"""Whether each record was available at its own moment of prediction."""
