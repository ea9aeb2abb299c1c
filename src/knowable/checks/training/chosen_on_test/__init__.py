from collections.abc import Iterator

from knowable.checks.registry import check
from knowable.checks.training import WATCHED
from knowable.findings import Extras, Finding
from knowable.tables import Data


@check("chosen-on-test", WATCHED, family="training", leakage="no-test-set")
def chosen_on_test(data: Data) -> Iterator[Finding | Extras]:
    """Stopping, settings, a threshold or the winning model were chosen on the rows that are then scored.

    The best of many tries is too good on the rows that picked it. `knowable watch` sees boosting that
    stops on the scored rows, and a search that was fitted on them. It also follows each score through
    the code, to a `max`, an `argmax`, a running best or an optimiser. With `--prove`, it counts any
    prediction that moves with the held-out labels while no feature does.

    A choice is fine if other rows, which played no part in it, are scored afterwards. Where the only
    score is a search's own, or is of rows that the code calls validation rows, the finding is a
    suspect. A choice that a person made between runs cannot be seen.

    Choose on validation rows or by cross-validation inside the training rows, and score the test rows once.
    """
    from .findings import find

    return find(data)
