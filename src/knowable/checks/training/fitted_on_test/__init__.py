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
    """A preprocessing step learned from the held-out rows on which the model is scored.

    `knowable watch` follows each of the model's columns back through the steps that made it. It
    reports:

    - A scaler, an imputer, a PCA, a vocabulary or a feature selection that was fitted on rows that
      the model is scored on, if the step's output reaches the model.
    - A mean, a median, a range or a ranking by correlation that the code computed by hand, if the
      values show that it was computed over all rows. An example is `X.fillna(X.mean())` before the
      split.
    - With `--prove`, any training feature that changes when the held-out rows or their labels are
      changed.

    The leak is major if the step saw the held-out labels, and otherwise minor. An encoder that
    learns only the names of the categories is not reported. A minor leak into a validation score
    gets only a note, provided that other rows are scored as well.

    Split first. Fit each step on the training rows, and only apply it to the other rows. In
    cross-validation, put the step in a pipeline.
    """
    from .findings import find

    return find(data)
