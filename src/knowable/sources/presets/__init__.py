"""Clinical layouts, each of which fills in a study from the tables that it finds."""
