"""The screen `target-arithmetic`.

`search.py` tries each form of identity in turn: the sums and products of `sums.py`, and the
look-ups, bands and comparisons of `rules.py`, and the choices of `choices.py`.
`identity.py` holds a result and words it.
"""

from collections.abc import Iterator

from knowable.checks.columns._screen import Screens, about_columns, screen
from knowable.findings import Finding, Name, Verdict


@screen(
    "target-arithmetic", "No few columns give the target by arithmetic or look-up.", precedence=70
)
def target_arithmetic(screens: Screens) -> Iterator[Finding]:
    """A few columns give the target, or nearly, by sum, difference, ratio or look-up.

    A bill's total holds the tip, and the casual and registered riders add up to all riders. The
    model then learns bookkeeping. The check finds weighted sums and products of up to six columns,
    signed sums of up to three that are exact on a quarter of the rows, plain sums that leave a small
    remainder, classes that are a
    comparison of two columns or a look-up of up to three, grades cut from the target, and a column
    that the class picks from others, such as the price of the chosen brand. Where the target is a
    whole less its other parts, only the whole is named as at fault.

    Leave out what contains the target, or subtract the target's part from it.
    """
    for identity, at_fault in screens.identities:
        says = identity.describe(Name(screens.sample.target.variable.name))
        columns = [variable.column for variable in at_fault]
        beside = [variable.column for variable in identity.terms if variable not in at_fault]
        yield about_columns(screens.data, Verdict.SUSPECT, says, columns, beside)
