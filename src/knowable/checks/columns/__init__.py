"""Whether each feature exists at the moment of prediction."""

COLUMN_PRECEDENCE = (
    "unknowable-column",
    "target-copy",
    "late-feature",
    "impossible-feature",
    "concept-hierarchy",
    "future-derived",
    "target-arithmetic",
    "telling-nulls",
    "telling-identifier",
    "dominant-column",
    "pure-value",
)
"""A column that trips several checks is shown under the first: the one that explains the most."""
