"""The two-proportion z-test."""

from math import sqrt


def error_of_difference(pooled: float, one: float, other: float) -> float:
    """The standard error between the shares in groups of `one` and `other`, if both are really `pooled`."""
    return sqrt(pooled * (1 - pooled) * (1 / one + 1 / other))
