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

    `knowable probe` runs the feature code in three ways: without the held-out examples, with their
    labels changed, and with their values changed to favour the columns that the code left out. If a
    scaler, an imputer, an encoding or a feature selection was fitted on all rows, the features of
    the training rows then change. If the study has folds, the last fold is the one held out.

    Two changes do not count: a dummy column that disappears along with its category, and category
    codes that are only numbered differently.

    The features that change with the held-out labels make one finding. The other features that
    change make a second finding, which is minor unless they also read an example's own future.

    Fit each such step on the training rows, and only apply it to the other rows.
    """
    from .findings import find

    return find(data)
