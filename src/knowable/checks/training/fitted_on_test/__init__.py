from collections.abc import Iterator

from knowable.checks.registry import check
from knowable.checks.training import WATCHED
from knowable.findings import Extras, Finding
from knowable.tables import Data


@check(
    "fitted-on-test",
    WATCHED,
    family="training",
    leakage=("preprocessing", "selection"),
    answers="fitting",
)
def fitted_on_test(data: Data) -> Iterator[Finding | Extras]:
    """A step before a scored model learned from that model's held-out rows.

    `knowable watch` follows each column back through the steps that made it. A scaler, an imputer,
    a PCA, a vocabulary or a selection counts if its output reaches the model and it was fitted on
    rows that the model is scored on. So does a mean, a median, a range or a ranking by correlation
    that the code took by hand, where the values show that it is that of all rows. With `--prove`,
    so does any training feature that moves when the held-out rows or their labels are changed.

    The leak is major if the step saw the held-out labels, and otherwise minor. An encoder that takes only
    the names of categories does not count. A minor leak into a validation score is a note, if other
    rows are scored as well.

    Split first. Fit each step on the training rows, and only apply it to the others. In
    cross-validation, put the step in a pipeline.
    """
    from .findings import find

    return find(data)
