"""Arrays in, numbers out: models, metrics and intervals. Nothing here knows of SQL or wording."""
