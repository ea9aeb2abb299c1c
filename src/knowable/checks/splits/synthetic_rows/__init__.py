from collections.abc import Iterator

from knowable.checks.needs import FEATURES, SPLIT, TARGET
from knowable.checks.registry import check
from knowable.checks.splits._claims import split_fault
from knowable.findings import Changes, Finding
from knowable.tables import Data


def _made_from_training(data: Data) -> Changes:
    """Rows that were rightly made from the training rows would be held out under a new split."""
    from .findings import without_synthetic_rows

    return without_synthetic_rows(data)


@check(
    "synthetic-rows",
    SPLIT,
    TARGET,
    FEATURES,
    family="splits",
    leakage="duplicates",
    answers="copies",
    precedence=45,
    fitted_on_training=_made_from_training,
)
def synthetic_rows(data: Data) -> Iterator[Finding]:
    """Rows that were interpolated between two others tie the sides of the split together.

    SMOTE, ADASYN and their relatives make a new row on the straight line between two rows of one
    class. If that is done before the split, the model is tested on blends of its training rows, or
    trained on blends of held-out ones. Oversampling the training rows alone is honest, and is clear.
    The classes of each of several labels are tried, and under survival those of the event.

    It is a violation where many rows lie between two others, up to rounding, in more columns than
    chance allows, and some are held out or have a held-out parent. Weaker evidence is a suspect.
    Evenly spaced rows, as on a grid or in a filled gap of a series, are not counted.

    Coarse features, such as whole-number vital signs, prove no single row. A class is then a suspect
    if far more of its held-out rows are in line with two others than would be a few steps of
    rounding away, and than in another class. No rows are named, and there is no repair: start from
    the table as it was before oversampling.

    A large table is first judged on a sample, and searched in full if that shows such a row. The
    check is skipped without a target that has classes, with fewer than three continuous features,
    or if they are coarse and no class stands out.

    Leave the synthetic rows out on every side, and oversample only the training rows.
    """
    if fault := split_fault(data):
        yield fault
        return
    from .findings import describe

    yield describe(data)
