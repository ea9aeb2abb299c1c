from collections.abc import Iterator
from typing import TYPE_CHECKING

from knowable.checks.columns._screen import screen
from knowable.findings import Finding

if TYPE_CHECKING:
    from knowable.checks.columns._column_screens import ColumnScreens


@screen("pure-value", "No common value fixes the outcome unexplained.", precedence=110)
def pure_value(screens: "ColumnScreens") -> Iterator[Finding]:
    """A common value fixes the outcome, and the other columns do not explain why.

    No booking with a parking space is ever cancelled, because the space is recorded on arrival.
    Such a column may score little overall, and still settle every row that it touches. A value, or
    "anything but the usual value", is flagged if it is on 20 entities or more, a model of the other
    columns expects at least 15 exceptions, and at most 1% of those occur. The column's twins and
    the other leaks are left out of that model.

    Find out whether the value is written only once the outcome is known.
    """
    from .finding import pure_finding

    return (pure_finding(screens, pure) for pure in screens.pure if not pure.about_nulls)
