from collections.abc import Iterator

from knowable.checks.registry import check
from knowable.checks.training import WATCHED
from knowable.findings import Extras, Finding
from knowable.tables import Data


@check("scored-on-training", WATCHED, family="training", leakage="no-test-set")
def scored_on_training(data: Data) -> Iterator[Finding | Extras]:
    """The only or the final score is taken on rows that the model was fitted on.

    A score on training rows measures what the model remembers, and not how well it predicts. The
    check reports such a score if the model has no score on held-out rows, and one of these also
    holds:

    - No other model has a score on held-out rows either.
    - The scored rows are a mixture of training rows and other rows.
    - The code does not call the scored rows training rows, as the name `X_train` would, and it
      scores no held-out rows afterwards.

    A training score beside a test score is fine. So is a final fit on all rows that is not scored.

    Keep some rows out of the fit, and score those.
    """
    from .findings import find

    return find(data)
