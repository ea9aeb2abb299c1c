"""When a side has too few of its rows left for a score to mean anything."""

# These three are judgements: lower returns splits unlike what was asked for, and higher refuses
# tables with large clusters. A side is too small with under this share of the rows asked for...
_TINY_SHARE = 0.1
# ...or with under this share, if it also has too few rows for a steady score.
_SMALL_SHARE = 0.25
_FEW_ROWS = 30


def is_tiny(rows: int, due: float) -> bool:
    return rows < _TINY_SHARE * due or rows < min(_SMALL_SHARE * due, _FEW_ROWS)


def is_a_remnant(rows: int, due: float) -> bool:
    """A milder test, for where it is usual to lose many rows, as to an embargo."""
    return rows < min(_TINY_SHARE * due, _FEW_ROWS)
