"""The screen `pure-value`.

`search.py` finds, in the sample, values on which the target nearly always has one outcome.
`finding.py` counts each again over the whole table, and words it. The search treats "is missing"
and "is present" as values too, but `telling-nulls` reports those.
"""

from collections.abc import Iterator

from knowable.checks.columns._screen import Screens, screen
from knowable.findings import Finding


@screen(
    "pure-value", "No common value fixes the outcome unexplained.", precedence=110, statistical=True
)
def pure_value(screens: Screens) -> Iterator[Finding]:
    """A common value fixes the outcome, and the other columns do not explain why.

    No booking with a parking space is ever cancelled, because the space is recorded on arrival.
    Such a column may score little overall, and still settle every row that it touches. A value, or
    "anything but the usual value", is flagged if it is on 20 entities or more, a model of the other
    columns expects at least 15 exceptions, and at most 1% of those occur. The column's twins and
    the other leaks are left out of that model.

    Find out whether the value is written only once the outcome is known.
    """
    from .finding import pure_finding

    return (pure_finding(screens, pure) for pure in screens.pure_values if not pure.about_nulls)
