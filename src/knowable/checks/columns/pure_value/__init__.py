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

    For example, no hotel booking with a parking space is ever cancelled, because the space is
    recorded when the guest arrives. Such a column may be a weak predictor overall, and still decide
    the label of every row that has the value.

    The check tries each value of a column, and also "anything but the usual value". An exception is
    a row that has the value but another outcome. A value is flagged if all of these hold:

    - At least 20 entities have the value.
    - A model of the other columns expects at least 15 exceptions.
    - At most 1% of the expected exceptions occur.

    That model is not given the other leaks, or columns that pick out much the same rows as the
    value.

    Find out whether the value is written only once the outcome is known.
    """
    from .finding import pure_finding

    return (pure_finding(screens, pure) for pure in screens.pure_values if not pure.about_nulls)
