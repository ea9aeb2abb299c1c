from collections.abc import Iterator

from knowable.checks.registry import check
from knowable.checks.training import WATCHED
from knowable.findings import Extras, Finding
from knowable.tables import Data


@check("scored-on-training", WATCHED, family="training", leakage="no-test-set")
def scored_on_training(data: Data) -> Iterator[Finding | Extras]:
    """The only or the final score is taken on rows that the model was fitted on.

    Such a score measures memory. It counts when the model has no score on held-out rows, and either no
    other model has one, or only some of its rows overlap, or the code does not call them training rows
    and scores nothing afterwards. A training score beside a test score is fine, and so is a last fit on all
    rows that is not scored.

    Keep some rows out of the fit, and score those.
    """
    from .findings import find

    return find(data)
