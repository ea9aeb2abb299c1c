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

    A bill's total includes the tip, and the casual and registered riders add up to all riders. A
    model that is given such columns learns bookkeeping, and predicts nothing. The check finds:

    - A weighted sum or a product of up to six columns that gives the target.
    - Up to three columns that, added or subtracted, give the target exactly on at least a quarter
      of the rows.
    - Columns that simply add up to the target, but for a small remainder.
    - A class that follows from comparing two columns, or from looking up the values of up to three.
    - A grade that was made by cutting the target into bands.
    - A column that equals a different other column for each class, such as the price of the chosen
      brand.

    Where the target is a total minus its other parts, only the total is named as at fault. If the
    tip is the total minus the fare, the finding blames the total and not the fare.

    Leave out the column that contains the target, or subtract the target's part from it.
    """
    for identity, at_fault in screens.identities:
        says = identity.describe(Name(screens.sample.target.variable.name))
        columns = [variable.column for variable in at_fault]
        beside = [variable.column for variable in identity.terms if variable not in at_fault]
        yield about_columns(screens.data, Verdict.SUSPECT, says, columns, beside)
