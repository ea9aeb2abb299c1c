"""Models, metrics and searches over values. Imported only when a check needs them."""
