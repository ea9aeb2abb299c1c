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

    SMOTE, ADASYN and similar methods make a new row on the straight line between two rows of one
    class, which are called its parents. If that is done before the split, the model is tested on
    blends of its training rows, or trained on blends of held-out rows. Oversampling the training
    rows alone is honest, and is clear. If the study has several labels, the classes of each are
    tried. For a survival target, the classes are those of the event.

    The finding is a violation if many rows lie between two others, and some of those rows are held
    out or have a held-out parent. The rows must fit the line, up to rounding, in more columns than
    chance allows. Weaker evidence is a suspect. Evenly spaced rows, as on a grid or in an
    interpolated gap of a series, are not counted.

    Coarse features, such as vital signs in whole numbers, cannot prove that any single row is
    synthetic. The check then judges each class as a whole, by how many of its held-out rows are in
    line with two other rows. The class is a suspect if that share is far higher than in another
    class, and far higher than for the same rows moved by a few steps of rounding. This finding
    names no rows and has no repair, so start again from the table as it was before oversampling.

    A large table is first judged on a sample, and is searched in full if the sample shows a row
    between two others. The check is skipped if the target has no classes, if there are fewer than
    three continuous features, or if the features are coarse and no class stands out.

    Leave the synthetic rows out on every side of the split, and oversample only the training rows.
    """
    if fault := split_fault(data):
        yield fault
        return
    from .findings import describe

    yield describe(data)
