from collections.abc import Iterator

from knowable.checks.code import CODE
from knowable.checks.needs import SPLIT
from knowable.checks.registry import check
from knowable.findings import Extras, Finding
from knowable.tables import Data


@check(
    "reads-test",
    CODE,
    SPLIT,
    family="code",
    leakage=("preprocessing", "selection"),
    answers="fitting",
)
def reads_test(data: Data) -> Iterator[Finding | Extras]:
    """A training feature changes when the held-out rows or their labels do.

    `knowable probe` runs the feature code without the held-out examples, with their labels changed, and
    with values in them that favour the columns it left out. A scaler, an imputer, an encoding or a
    selection that was fitted on everything then moves the training rows. A dummy column that goes with
    its category, and category codes that are only numbered anew, do not count. With folds, the last is
    held out.

    The features that move with the held-out labels make one finding, and the others another. That one
    is minor, unless they also read an example's own future.

    Fit each such step on the training rows, and only apply it to the others.
    """
    from .findings import find

    return find(data)
