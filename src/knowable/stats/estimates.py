"""What scoring gives. Reports hold these, so this module imports nothing heavy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. None where the data cannot give one."""

    value: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class View:
    """A metric under one way of counting."""

    estimate: Estimate
    naive: Estimate
    """As if every row were independent."""
    design_effect: float | None
    """How many times larger the variance is than the naive one."""
    against: Estimate | None = None
    difference: Estimate | None = None


@dataclass(frozen=True)
class MetricScore:
    metric: str
    label: str
    by_row: View
    by_entity: View
    aggregated: View | None


@dataclass(frozen=True)
class Compared:
    """A metric under one way of counting, with that of any second prediction."""

    metric: str
    label: str
    estimate: Estimate
    variance: float
    """The square of the estimate's standard error, or NaN."""
    against: Estimate | None = None
    difference: Estimate | None = None
