"""What the text of the code shows and no call does: scores made by hand, and choices."""
